"""What an op tells the bufferizer, and how it registers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

from xdsl.dialects.builtin import UnregisteredOp
from xdsl.ir import Operation, OpResult, SSAValue

from xdsl_bufferize.buffer_types import BufferType, is_tensor
from xdsl_bufferize.effects import Effect, Runs, Write

if TYPE_CHECKING:
    from xdsl_bufferize.analysis.layouts import Layouts
    from xdsl_bufferize.builder import BufferBuilder

OpT = TypeVar("OpT", bound=Operation)


class Model(Generic[OpT]):
    """How one kind of op is analysed and bufferized. Only `effects` is required."""

    runs: Runs = Runs.ONCE
    sealed: bool = False
    """Whether the op's regions admit no further ops, such as copies."""

    def applies(self, op: OpT) -> bool:
        """False for a form of the op that cannot be bufferized."""
        return True

    def effects(self, op: OpT) -> Iterable[Effect]:
        """What the op, and the terminators of its regions, do with their tensors."""
        raise NotImplementedError(f"the model of {op.name} does not define `effects`")

    def result_type(
        self, op: OpT, result: SSAValue, layouts: Layouts
    ) -> BufferType | None:
        """The buffer type of a new tensor or a view, or None for the usual one."""
        return None

    def operand_type(self, op: OpT, index: int, layouts: Layouts) -> BufferType | None:
        """The type that an operand's buffer must have, or None if any layout will do.

        A buffer that cannot be cast to it is copied.
        """
        return None

    def rewrite(self, op: OpT, builder: BufferBuilder) -> Sequence[SSAValue] | None:
        """Emit the memref form of `op`, whose operands are buffers by now.

        Return what replaces each result, or None to keep the op and give its tensor
        results their buffer types. By default an op is kept, and loses the results
        that are its destinations.
        """
        written = {
            effect.result: effect.operand
            for effect in builder.effects
            if isinstance(effect, Write) and effect.result is not None
        }
        if not written:
            return None
        kept: list[OpResult] = [r for r in op.results if r not in written]
        types = [builder.type_of(r) if is_tensor(r.type) else r.type for r in kept]
        new = dict(zip(kept, builder.recreate(op, types).results, strict=True))
        return [op.operands[written[r]] if r in written else new[r] for r in op.results]


_MODELS: dict[str, Model[Any]] = {}


@cache
def _register_own_models() -> None:
    """Models that a user has registered by now take precedence."""
    earlier = dict(_MODELS)
    import_module("xdsl_bufferize.models")
    _MODELS.update(earlier)


def register_model(op: type[OpT] | str, model: Model[OpT]) -> None:
    """Teach the bufferizer an op, given by its class or its name."""
    if not isinstance(model, Model):  # pyright: ignore[reportUnnecessaryIsInstance]
        raise TypeError(f"expected an instance of a subclass of Model, not {model!r}")
    if not type(model).__module__.startswith("xdsl_bufferize.models."):
        model = import_module("xdsl_bufferize.user_models").UserModel(model)
    _MODELS[op if isinstance(op, str) else op.name] = model


def op_name(op: Operation) -> str:
    """The name of an op, whether or not it is registered with xDSL."""
    if op.name == "builtin.unregistered":
        return cast(UnregisteredOp, op).op_name.data
    return op.name


def model_of(op: Operation) -> Model[Any] | None:
    _register_own_models()
    model = _MODELS.get(op_name(op))
    return model if model is not None and model.applies(op) else None


def modelled_ops() -> list[str]:
    """The names of all ops that have a model."""
    _register_own_models()
    return sorted(_MODELS)
