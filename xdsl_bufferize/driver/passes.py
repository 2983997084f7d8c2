"""Holds what all of the package's passes share."""

from abc import ABC, abstractmethod
from collections.abc import Generator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import ClassVar, Self

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint
from xdsl.utils.arg_spec import ArgSpec

from xdsl_bufferize.compat.asking import in_passing
from xdsl_bufferize.compat.context import patch_imported_dialects
from xdsl_bufferize.ir.late_snapshots import take_late_snapshots
from xdsl_bufferize.ir.read.validation import validate
from xdsl_bufferize.utils.options import OptionError, check_choices, read_options
from xdsl_bufferize.utils.progress import doing

_ALL = slice(None)
_guarded: ContextVar[ModuleOp | None] = ContextVar("guarded", default=None)


@contextmanager
def guarded(module: ModuleOp) -> Generator[None]:
    """Tell passes that the caller has checked this module and deals with refusals."""
    token = _guarded.set(module)
    try:
        yield
    finally:
        _guarded.reset(token)


@dataclass(frozen=True)
class CheckedPass(ModulePass, ABC):
    """A pass that checks its input, and leaves it as it was when it refuses."""

    REFUSES_AFTER_CHANGES: ClassVar[bool] = True
    """
    A pass that never refuses after its first change sets this to False, which saves a
    backup copy of the module.
    """

    def __post_init__(self) -> None:
        check_choices(self)

    @classmethod
    def from_spec(cls, spec: ArgSpec) -> Self:
        if spec.name != cls.name:
            raise OptionError(f"cannot make {cls.name} from {spec.name}")
        return cls(**read_options(cls, spec))

    @in_passing()
    def apply(self, ctx: Context, op: ModuleOp) -> None:
        patch_imported_dialects()
        if _guarded.get() is op:
            self._run(ctx, op)
            return
        validate(op)
        backup = op.clone() if self.REFUSES_AFTER_CHANGES else None
        try:
            with guarded(op):
                self._run(ctx, op)
        except BaseException:
            if backup is not None:
                restore(op, backup)
            raise

    def _run(self, ctx: Context, module: ModuleOp) -> None:
        take_late_snapshots(
            module, PatternRewriter(InsertPoint.at_start(module.body.block))
        )
        with doing(self.name):
            self.run(ctx, module)

    def run_steps(self, ctx: Context, module: ModuleOp, part: slice = _ALL) -> None:
        steps = self.steps()
        for number, step in list(enumerate(steps, 1))[part]:
            with doing(f"{step.name} ({number} of {len(steps)})"):
                step.run(ctx, module)

    @abstractmethod
    def run(self, ctx: Context, module: ModuleOp) -> None:
        """Transform a module that is known to be valid."""

    def steps(self) -> "tuple[CheckedPass, ...]":
        """
        Return the passes that this one is made of, for tools that show each in turn.
        """
        return (self,)


def restore(module: ModuleOp, backup: ModuleOp) -> None:
    """Gives the module the contents of its backup, which is left empty."""
    for block in list(module.body.blocks):
        module.body.detach_block(block)
    backup.body.move_blocks(module.body)
    module.attributes, module.properties = backup.attributes, backup.properties
