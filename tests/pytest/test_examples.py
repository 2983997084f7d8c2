import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).parents[2] / "examples" / "accelerator"


def python(*arguments):
    command = [sys.executable, *arguments]
    return subprocess.run(
        command, cwd=FOLDER, capture_output=True, text=True, check=False
    )


def test_it_goes_from_tensors_to_a_scratchpad_and_dma():
    done = python("compiler.py")
    assert done.returncode == 0, done.stderr
    assert '%scratch: memref<3072xi8, "L1">' in done.stdout
    assert done.stdout.count("npu.dma") == 3
    assert "memref.copy" not in done.stdout
    assert done.stdout.endswith("with 0 allocations.\n")


def test_a_smaller_scratchpad_is_refused():
    done = python(
        "-c", "from compiler import *; compile_program(Path('program.mlir'), 2048)"
    )
    assert 'needs 3072 bytes in the memory space "L1"' in done.stderr


def test_the_tour_is_short_and_ends_with_a_command_that_works():
    root = FOLDER.parents[1]
    tour = subprocess.check_output(
        [sys.executable, "examples/tour.py"], cwd=root, text=True
    )
    assert len(tour.splitlines()) <= 50
    assert tour.count("89 144") == 2
    assert "copy" in subprocess.check_output(
        tour.splitlines()[-1].split(), cwd=root, text=True
    )
