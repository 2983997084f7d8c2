"""The model of each op."""

from typing import Any

from xdsl.ir import Operation

from xdsl_bufferize.interfaces.model import Model, OpT
from xdsl_bufferize.ir.queries import op_name
from xdsl_bufferize.models import (
    arith,
    bufferization,
    cf,
    front_ends,
    func,
    linalg,
    scf,
    tensor,
    tensor_makers,
    tensor_views,
    vector,
)
from xdsl_bufferize.models.user_models import UserModel

MODELS: dict[str, Model[Any]] = {
    **arith.MODELS,
    **bufferization.MODELS,
    **cf.MODELS,
    **front_ends.MODELS,
    **func.MODELS,
    **linalg.MODELS,
    **scf.MODELS,
    **tensor.MODELS,
    **tensor_makers.MODELS,
    **tensor_views.MODELS,
    **vector.MODELS,
}


def register_model(op: type[OpT] | str, model: Model[OpT]) -> None:
    """Teach the bufferizer an op, given by its class or its name."""
    if not isinstance(model, Model):  # pyright: ignore[reportUnnecessaryIsInstance]
        raise TypeError(f"expected an instance of a subclass of Model, not {model!r}")
    MODELS[op if isinstance(op, str) else op.name] = UserModel(model)


def model_of(op: Operation) -> Model[Any] | None:
    model = MODELS.get(op_name(op))
    return model if model is not None and model.applies(op) else None


def has_user_model(op: Operation | None) -> bool:
    return op is not None and isinstance(model_of(op), UserModel)


def is_in_user_region(op: Operation) -> bool:
    """
    Return whether the op is nested in an op that has a user's model. A buffer that is
    allocated there may have no way to be freed.
    """
    while (parent := op.parent_op()) is not None:
        if has_user_model(op := parent):
            return True
    return False
