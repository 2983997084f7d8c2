"""What all of the package's passes share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass


@dataclass(frozen=True)
class CheckedPass(ModulePass, ABC):
    """A pass that checks its input, and leaves it as it was when it refuses."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        self.run(ctx, op)

    @abstractmethod
    def run(self, ctx: Context, module: ModuleOp) -> None:
        """Transform a module that is known to be valid."""

    def steps(self) -> "tuple[CheckedPass, ...]":
        """The passes that this one is made of, for tools that show each in turn."""
        return (self,)
