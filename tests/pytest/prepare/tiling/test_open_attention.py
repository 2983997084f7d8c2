"""Attention of open length needs linear memory, however a front end has written it."""

import numpy as np
import pytest
from outcomes import transform

from xdsl_bufferize import jit
from xdsl_bufferize.interpreter import interpret

from .test_tiling import attention, inputs_of

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]
LONG = 6000


def peak_bytes(module, name, arguments):
    """So long an input takes too long to interpret, so only the allocations are run."""
    module = module.clone()
    for op in list(module.walk()):
        is_work = op.dialect_name() in ("linalg", "tm_tensor")
        if (
            is_work and op.parent_op().name in ("func.func", "scf.for", "scf.if")
        ) or op.name == "memref.copy":
            op.detach()
    return interpret(module, name, arguments).counts.peak_bytes


def test_the_attention_op_and_its_mask():
    module = transform(attention("?"), "bufferize{fuse}")
    peak = peak_bytes(module, "f", inputs_of(attention("?"), n=LONG))
    assert peak < LONG * LONG


def library(torch, q, k, v):
    return torch.nn.functional.scaled_dot_product_attention(q, k, v)


def causal(torch, q, k, v):
    return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)


def shared_mask(torch, q, k, v):
    at = torch.arange(q.shape[-2])
    hidden = at[:, None] < at[None, :]
    for _ in range(2):
        q = (q @ k.mT).masked_fill(hidden, -torch.inf).softmax(-1) @ v
    return q


@pytest.mark.parametrize(
    ("function", "is_open"),
    [(library, ""), (library, "keys"), (causal, "batch"), (shared_mask, "batch")],
)
def test_attention_from_pytorch(function, is_open):
    torch, fx = pytest.importorskip("torch"), pytest.importorskip("torch_mlir.fx")

    class Model(torch.nn.Module):
        def forward(self, q, k, v):
            return function(torch, q, k, v)

    rows, keys, batch = (torch.export.Dim(name, min=2) for name in "nmb")
    shapes = [{2: rows}, *[{2: keys if is_open == "keys" else rows}] * 2]
    if is_open == "batch":
        shapes = [{0: batch, **each} for each in shapes]
    inputs = [torch.randn(3 if is_open == "batch" else 1, 4, 37, 32) for _ in range(3)]
    exported = fx.export_and_import(
        Model(), *inputs, dynamic_shapes=shapes, output_type="linalg-on-tensors"
    )
    module = transform(str(exported), "bufferize{fuse}")

    long = [np.zeros((1, 4, LONG, 32), np.float32) for _ in range(3)]
    assert peak_bytes(module, "main", long) < LONG * LONG

    inputs = [torch.randn(len(x), 4, 601, 32) / 2 for x in inputs]
    got = jit(module).main(*(x.numpy().copy() for x in inputs))
    np.testing.assert_allclose(got, Model()(*inputs), atol=1e-4)
