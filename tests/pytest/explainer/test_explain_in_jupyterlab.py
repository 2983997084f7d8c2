"""Two explanations in one notebook, in a JupyterLab that the test starts for itself."""

import json
import os
import re
import subprocess
import sys
import time

import pytest

from explainer.test_explain import COPY_BACK, LOOP

pytestmark = pytest.mark.slow


def many_buffers(count):
    """A function that returns this many tensors, each of its own size."""
    types = [f"tensor<{size + 1}xi8>" for size in range(count)]
    lines = [f"%t{n} = tensor.splat %x : {type}" for n, type in enumerate(types)]
    lines.append(
        f"return {', '.join(f'%t{n}' for n in range(count))} : {', '.join(types)}"
    )
    return (
        f"func.func @many(%x: i8) -> ({', '.join(types)}) {{\n" + "\n".join(lines) + "}"
    )


@pytest.fixture(scope="module")
def notebook(browser, tmp_path_factory):
    pytest.importorskip("jupyterlab")
    folder = tmp_path_factory.mktemp("lab")
    sources = [
        f"from xdsl_bufferize import explain\nexplain({LOOP!r}, {COPY_BACK!r})",
        f"explain({many_buffers(130)!r})",
    ]
    blank = {
        "cell_type": "code",
        "metadata": {},
        "outputs": [],
        "execution_count": None,
    }
    cells = [{**blank, "source": source} for source in sources]
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python"}}
    document = {"cells": cells, "metadata": kernel, "nbformat": 4, "nbformat_minor": 4}
    (folder / "two.ipynb").write_text(json.dumps(document))
    homes = (
        "JUPYTER_CONFIG_DIR",
        "JUPYTER_DATA_DIR",
        "JUPYTER_RUNTIME_DIR",
        "IPYTHONDIR",
    )
    command = [
        *(sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root"),
        *("--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"),
        # Nothing here may reach out to the internet.
        "--LabApp.news_url=None",
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    environment = os.environ | dict.fromkeys(homes, str(folder))
    with subprocess.Popen(command, cwd=folder, env=environment) as server:
        try:
            deadline = time.monotonic() + 120
            while not list(folder.glob("jpserver-*-open.html")):
                assert server.poll() is None
                assert time.monotonic() < deadline
                time.sleep(0.2)
            about = json.loads(next(folder.glob("jpserver-*.json")).read_text())
            page = browser.new_page(viewport={"width": 1150, "height": 900})
            page.set_default_timeout(60_000)
            page.goto(f"{about['url']}lab/tree/two.ipynb?token={about['token']}")
            page.get_by_text("(ipykernel) | Idle").wait_for()
            run(page, "notebook:run-all-cells")
            page.locator(".xb-live").nth(1).wait_for(state="attached")
            yield page
        finally:
            server.terminate()


def run(page, command, **arguments):
    script = "([name, args]) => void jupyterapp.commands.execute(name, args)"
    page.evaluate(script, [command, arguments])


def test_each_takes_its_own_keys_and_clicks(notebook):
    first, second = notebook.locator(".xb-explain").all()
    first.get_by_role("button", name="Next pass").press("Enter")
    assert first.get_by_role("status").inner_text().startswith("Step 1 of 2")
    assert second.locator("[role=status]").text_content() == ""
    code = first.locator(".xb-code").first
    for key in ("ArrowDown", "ArrowDown", "Enter"):
        code.press(key)
    assert code.evaluate("e => e === document.activeElement")
    assert first.locator(".xb-chosen").count() == 2
    assert second.locator(".xb-chosen").count() == 0


def test_more_buffers_than_bars(notebook):
    many = notebook.locator(".xb-explain").last
    assert many.locator(".xb-peak").get_attribute("data-peak-bytes") == str(
        sum(range(131))
    )
    assert many.locator(".xb-bar").count() == 120
    assert "The 10 smallest are counted but not drawn" in many.text_content()
    many.locator(".xb-bar").last.click()
    assert "memref<130xi8>" in many.locator(".xb-chosen").last.inner_text()


@pytest.mark.parametrize("theme", ["Dark", "Light"])
def test_it_follows_the_theme(notebook, theme):
    run(notebook, "apputils:change-theme", theme=f"JupyterLab {theme}")
    notebook.locator(f"body[data-jp-theme-name='JupyterLab {theme}']").wait_for(
        state="attached"
    )
    for each in notebook.locator(".xb-explain").all():
        ink, paper = (
            int(re.search(r"\d+", value)[0])
            for value in each.evaluate(
                "e => [getComputedStyle(e).color, getComputedStyle(e).backgroundColor]"
            )
        )
        assert (ink - paper if theme == "Dark" else paper - ink) > 150
        assert each.evaluate("e => e.scrollWidth <= e.clientWidth")


def test_quoted_code_keeps_the_pages_style(notebook):
    quote = notebook.locator(".xb-quote code").first
    style = "e => [getComputedStyle(e).fontSize, getComputedStyle(e).backgroundColor]"
    assert quote.evaluate(style) == ["12px", "rgba(0, 0, 0, 0)"]


@pytest.mark.parametrize("part", [".xb-code", ".xb-quote", "button", "select"])
def test_jupyterlab_keeps_its_shortcuts(notebook, part):
    notebook.evaluate(
        """() => { window.ran = [];
        jupyterapp.commands.commandExecuted.connect(window.note ??= (_, it) => ran.push(it.id)); }"""
    )
    first = notebook.locator(".xb-explain").first
    for keys, command in (
        ("Control+s", "docmanager:save"),
        ("Shift+Enter", "notebook:run-cell-and-select-next"),
    ):
        first.locator(".xb-title").click()
        first.locator(part).first.press(keys)
        notebook.wait_for_function(
            "id => ran.includes(id)", arg=command, timeout=20_000
        )
    # The cell has run again, and its new page is live.
    notebook.get_by_text("(ipykernel) | Idle").wait_for()
    notebook.locator(".xb-live").nth(1).wait_for(state="attached")
