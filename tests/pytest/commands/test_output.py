"""An output file is written whole or not at all."""

import resource
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from xdsl_bufferize.commands import CommandError, write_output

PROGRAM = str(Path(__file__).parents[3] / "examples/programs/real/heat-jacobi.mlir")
OPT = [Path(sys.executable).with_name("xdsl-opt"), "-p", "bufferize", PROGRAM]
OURS = [sys.executable, "-m", "xdsl_bufferize.cli"]
COMPILE = [*OURS, "compile", "--target", "riscv", PROGRAM]
EXPLAIN = [*OURS, "explain", PROGRAM]


def limit_file_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))


@pytest.mark.parametrize(
    "command", [[*OPT, "-o"], [*COMPILE, "-o"], [*EXPLAIN, "--html"]]
)
def test_a_failed_write_leaves_the_old_file(command, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    (output := tmp_path / "out").write_text("old")
    done = subprocess.run(
        [*command, output], capture_output=True, text=True, preexec_fn=limit_file_size
    )
    assert (done.returncode, done.stderr) == (1, f"{output}: error: File too large\n")
    assert output.read_text() == "old"
    assert list(tmp_path.iterdir()) == [output]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("command", [OPT, COMPILE, EXPLAIN])
def test_a_full_standard_output(command):
    with open("/dev/full", "w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert done.stderr.endswith(": error: No space left on device\n")


def test_only_a_name_that_is_too_long_is_refused(tmp_path):
    write_output(str(tmp_path / ("x" * 255)), b"new")
    with pytest.raises(CommandError, match="error: File name too long"):
        write_output(str(tmp_path / ("x" * 300)), b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"new"]


def test_a_link_and_a_mode_stay(tmp_path):
    (target := tmp_path / "target").write_text("old")
    target.chmod(0o640)
    (link := tmp_path / "link").symlink_to(target)
    write_output(str(link), b"new")
    assert link.is_symlink()
    assert (target.read_text(), stat.S_IMODE(target.stat().st_mode)) == ("new", 0o640)
