"""The manual's examples run, and its lists agree with the package."""

import dataclasses
import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from xdsl_bufferize.models.registry import MODELS
from xdsl_bufferize.universe import PASSES, UNIVERSE

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RECIPES = ROOT / "docs" / "models.md"


def blocks_of(text, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```$", text)


def blocks(page, language):
    return blocks_of(page.read_text(), language)


def run(command, folder, **arguments):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        command,
        cwd=folder,
        env={**os.environ, "PATH": path},
        capture_output=True,
        text=True,
        **arguments,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    return tmp_path


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if blocks(p, "python") and p != RECIPES],
    ids=lambda p: p.stem,
)
def test_python_examples_run(page, folder):
    (folder / "example.py").write_text("\n".join(blocks(page, "python")))
    run([sys.executable, "example.py"], folder)


def recipes():
    """The code of each section of the page on models that has any, by its heading."""
    sections = re.split(r"(?m)^## ", RECIPES.read_text())
    code = {each.split("\n")[0]: blocks_of(each, "python") for each in sections}
    return {heading: "\n".join(found) for heading, found in code.items() if found}


@pytest.mark.parametrize("heading", recipes())
@pytest.mark.slow
def test_a_front_ends_recipe_runs(heading, folder):
    needs = {"JAX": "jax iree", "ONNX": "onnx torch_mlir"}.get(heading, "torch_mlir")
    if not all(map(find_spec, ["llvmlite", *needs.split()])):
        pytest.skip(f"needs {needs}")
    (folder / "recipe.py").write_text(recipes()[heading])
    run([sys.executable, "recipe.py"], folder)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "sh")], ids=lambda p: p.stem
)
def test_shell_examples_run(page, folder):
    run(["bash", "-e", "-c", "\n".join(blocks(page, "sh"))], folder)


def test_the_transcript_is_what_explain_prints(folder):
    page = ROOT / "docs" / "explain.md"
    (folder / "late.mlir").write_text(blocks(page, "mlir")[0])
    command, printed = blocks(page, "console")[0].split("\n", 1)
    assert run(["bash", "-c", command.removeprefix("$ ")], folder) == printed


def test_the_readme_shows_what_bufferize_prints():
    before, after = blocks(ROOT / "README.md", "mlir")
    source = ROOT / "examples" / "fibonacci.mlir"
    printed = run(["xdsl-opt", "-p", "bufferize", source], ROOT)
    for shown, text in ((before, source.read_text()), (after, printed)):
        assert " ".join(shown.split()) in " ".join(text.split())


def test_the_list_of_ops_is_the_registry():
    rows = re.findall(
        r"(?m)^\| (\w+) \| (`.*) \|$", (ROOT / "docs" / "ops.md").read_text()
    )
    listed = {
        f"{dialect}.{name}"
        for dialect, names in rows
        for name in re.findall(r"`([\w.]+)`", names)
    }
    program = "from xdsl_bufferize.models.registry import MODELS; print(*MODELS)"
    # Another process, since tests register ops of their own.
    assert listed == set(run([sys.executable, "-c", program], ROOT).split())
    assert listed <= set(MODELS)


@pytest.mark.parametrize("name", [name for names in PASSES.values() for name in names])
def test_each_pass_and_option_is_described(name):
    """An option counts only as code, in a section that also names its pass."""
    sections = [
        section
        for page in PAGES
        for section in re.split(r"(?m)^## ", page.read_text())
        if re.search(rf"`{name}[`{{]", section)
    ]
    assert sections
    code = " ".join(re.findall(r"`([^`\n]+)`", "".join(sections)))
    described = set(re.findall(r"[\w-]+", code))
    fields = dataclasses.fields(UNIVERSE.all_passes[name]())
    assert {field.name.replace("_", "-") for field in fields} <= described


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target
