"""Base classes and helpers for the passes that lower bufferized IR."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from xdsl_bufferize.driver.passes import CheckedPass
from xdsl_bufferize.ir.queries import op_name
from xdsl_bufferize.utils.diagnostics import BufferizationError
from xdsl_bufferize.utils.options import OptionError
from xdsl_bufferize.value_types.shaped import is_tensor


def _is_schedule(op: Operation) -> bool:
    """Whether a top-level op is a transform script, and so no part of the program."""
    if isinstance(op, ModuleOp):
        return all(map(_is_schedule, op.ops))
    return op_name(op).startswith("transform.")


def enabled(*steps: CheckedPass | None) -> tuple[CheckedPass, ...]:
    """Return the steps of a pipeline, in which None is a step that is turned off."""
    return tuple(step for step in steps if step is not None)


def refuse_tensors(module: ModuleOp) -> None:
    """Raise an error at the first op that still has a tensor."""
    for op in module.walk():
        types = [*op.operand_types, *op.result_types]
        if isinstance(op, func.FuncOp):
            types += [*op.function_type.inputs, *op.function_type.outputs]
        if any(map(is_tensor, types)):
            message = f"cannot compile {op.name} on tensors: run bufferize first"
            raise BufferizationError(op, message)


@dataclass(frozen=True, kw_only=True)
class SizedPass(CheckedPass):
    """A pass whose output depends on the width of `index`."""

    index_bits: int = 64

    def __post_init__(self) -> None:
        if self.index_bits not in (32, 64):
            raise OptionError(f"{self.name}: index-bits must be 32 or 64")


@dataclass(frozen=True, kw_only=True)
class Lowering(CheckedPass):
    """
    A pipeline that drops transform scripts, refuses tensors, and runs its `steps`.
    """

    def run(self, ctx: Context, module: ModuleOp) -> None:
        for op in list(filter(_is_schedule, module.ops)):
            module.body.block.erase_op(op)
        refuse_tensors(module)
        self.run_steps(ctx, module)
