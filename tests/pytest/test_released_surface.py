"""What a release offered is still offered. Run this file to add to the record."""

import dataclasses
import inspect
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import xdsl_bufferize
from xdsl_bufferize.commands import ArgumentParser
from xdsl_bufferize.commands.subcommands import COMMANDS
from xdsl_bufferize.universe import PASSES, UNIVERSE

RECORD = Path(__file__).with_name("released_surface.txt")
MODULES = ["", ".checker", ".effects", ".explainer", ".interpreter", ".patterns", ".riscv"]  # fmt: skip
WITH_TORCH = [".pytorch"] if find_spec("torch_mlir") else []
MADE_BY_US = "Action FaultKind Part Runs Buffer BufferBuilder CompiledFunction CompiledModule Explanation Layouts Machine Value".split()  # noqa: SIM905


def parameters(thing):
    if not (inspect.isfunction(thing) or inspect.isfunction(getattr(thing, "__init__", None))):  # fmt: skip
        return
    for position, each in enumerate(inspect.signature(thing).parameters.values()):
        if each.kind <= each.POSITIONAL_OR_KEYWORD:
            yield f"{position}:{each.name if each.kind else ''}"
        if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
            yield each.name + "=" * (each.default is not each.empty)


def members(cls):
    """What a user's model overrides or calls, with the parameters of each method."""
    annotated = (name for base in cls.__mro__ for name in inspect.get_annotations(base))
    for name in sorted({*dir(cls), *annotated}):
        if not name.startswith("_"):
            member = getattr(cls, name, None)
            yield name, list(parameters(member) if inspect.isfunction(member) else ())


def surface():
    """For each name, pass and command, the parameters or options that it takes."""
    found = {}
    for module in (
        import_module(f"xdsl_bufferize{name}") for name in MODULES + WITH_TORCH
    ):
        for name in module.__all__:
            taken = () if name in MADE_BY_US else parameters(getattr(module, name))
            found[f"{module.__name__}.{name}"] = list(taken)
    for owner in ("BufferBuilder", "Layouts", "Model"):
        for name, taken in members(getattr(xdsl_bufferize, owner)):
            found[f"xdsl_bufferize.{owner}.{name}"] = taken
    for name in (name for names in PASSES.values() for name in names):
        fields = dataclasses.fields(UNIVERSE.all_passes[name]())
        found[f"pass:{name}"] = [field.name for field in fields]
    for name in COMMANDS:
        parser = ArgumentParser(add_help=False)
        import_module(f"xdsl_bufferize.commands.{name}").configure(parser)
        found[f"command:{name}"] = list(parser._option_string_actions)
    return found


def test_nothing_released_is_gone():
    now = surface()
    for name, *taken in map(str.split, RECORD.read_text().splitlines()):
        if WITH_TORCH or not name.startswith("xdsl_bufferize.pytorch."):
            assert set(taken) <= set(now[name]), name


if __name__ == "__main__":
    assert WITH_TORCH, "install the extra `torch`, or its names would be dropped"
    test_nothing_released_is_gone()
    lines = (" ".join([name, *taken]) for name, taken in surface().items())
    RECORD.write_text("\n".join(lines) + "\n")
