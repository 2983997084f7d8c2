"""In one `xdsl-opt -p`, stock passes behave as they do without us."""

import subprocess
import sys
from dataclasses import dataclass

import pytest
from xdsl.passes import ModulePass
from xdsl.xdsl_opt_main import xDSLOptMain


@pytest.mark.parametrize(
    "pipeline",
    [
        "mlir-opt[one-shot-bufferize{allow-unknown-ops},cse]",
        'mlir-opt{arguments="--one-shot-bufferize=dialect-filter={arith}","bufferize"}',
        "function-constant-pinning,mlir-opt{executable=bufferize}",
    ],
)
def test_the_arguments_of_a_pass_do_not_ask_for_us(pipeline):
    script = f"""
from xdsl.xdsl_opt_main import xDSLOptMain
xDSLOptMain(args=["-p", {pipeline!r}])
from xdsl_bufferize.compat.asking import is_asked
assert not is_asked()"""
    subprocess.run([sys.executable, "-c", script], check=True)


@dataclass(frozen=True)
class SinkPass(ModulePass):
    """Moves a definition below its use, which xDSL allows and MLIR does not."""

    name = "sink"

    def apply(self, ctx, op):
        first, second = op.ops
        first.detach()
        op.body.block.insert_op_after(first, second)


class Tool(xDSLOptMain):
    def register_all_passes(self):
        super().register_all_passes()
        self.register_pass("sink", lambda: SinkPass)


def test_only_our_passes_are_held_to_mlirs_rules(tmp_path, capsys):
    (path := tmp_path / "in.mlir").write_text(
        '%x = "test.op"() : () -> i32\n"test.op"(%x) : (i32) -> ()'
    )
    for pipeline in ("one-shot-bufferize,sink", "sink,sink,one-shot-bufferize"):
        Tool(args=[str(path), "-p", pipeline]).run()
        assert capsys.readouterr().out.count("test.op") == 2
    with pytest.raises(SystemExit):
        Tool(args=[str(path), "-p", "sink,one-shot-bufferize"]).run()
    error = capsys.readouterr().err
    assert "in.mlir:2:1: error: %x is used before its definition" in error
    assert "found after sink" in error
