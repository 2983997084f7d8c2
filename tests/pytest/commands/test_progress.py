"""Long work shows its progress on a terminal, and nothing in a pipe."""

import os
import time
from contextlib import redirect_stderr

import pytest

from commands.test_mlir_opt import FIBONACCI
from xdsl_bufferize import check, parse_module
from xdsl_bufferize.transforms.compose_slices import ComposeSlicesPass
from xdsl_bufferize.utils import progress


def written(monkeypatch, ends, quiet_seconds):
    """What a `check` with one slow pass writes to standard error."""
    module, (reading, writing) = parse_module(FIBONACCI), ends
    monkeypatch.setattr(progress, "QUIET_SECONDS", quiet_seconds)
    monkeypatch.setattr(ComposeSlicesPass, "run", lambda *_: time.sleep(1))
    with open(writing, "w") as stream, open(reading, "rb", buffering=0) as other_end:
        with redirect_stderr(stream):
            assert check(module)
        print("end", file=stream, flush=True)
        text = b""
        while not text.endswith(b"\n"):
            text += other_end.read(4096)
    return text.decode().rstrip().removesuffix("end")


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a terminal")
def test_a_terminal_sees_long_work_and_is_left_clean(monkeypatch):
    text = written(monkeypatch, os.openpty(), 0.01)
    assert " s: check > bufferize > compose-slices (" in text
    assert text.endswith("\r\x1b[K")
    assert written(monkeypatch, os.openpty(), 600) == ""


def test_a_pipe_sees_nothing(monkeypatch):
    assert written(monkeypatch, os.pipe(), 0.01) == ""
