"""Ordinary PyTorch layers, in the forms that torch-mlir gives them, fit a limit."""

import numpy as np
import pytest

from xdsl_bufferize import BufferizationError, OptionError, jit

torch = pytest.importorskip("torch")
fx = pytest.importorskip("torch_mlir.fx")
from torch import nn  # noqa: E402
from torch.export import Dim  # noqa: E402

from xdsl_bufferize.pytorch import export  # noqa: E402

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


def fits(model, shapes, dynamic, **options):
    """The limit is far below the tensors between the layers, and no bit changes."""
    text = export(model.eval(), torch.randn(shapes[0]), dynamic_shapes=[dynamic])
    fitted, plain = jit(text, **options).main, jit(text, fuse=False).main
    for x in map(torch.randn, shapes):
        np.testing.assert_array_equal(fitted(x.numpy()), plain(x.numpy()))
        np.testing.assert_allclose(fitted(x.numpy()), model(x).detach(), atol=1e-5)
    return text


def test_linear_layers_tile_with_an_open_batch_and_length():
    model = nn.Sequential(nn.Linear(4, 256), nn.GELU(), nn.Linear(256, 4))
    dynamic = {0: Dim("batch", max=3), 1: Dim("length", max=100)}
    fits(model, [(3, 100, 4), (1, 1, 4), (2, 37, 4)], dynamic, memory_limit=32_000)


def test_a_loop_spans_the_assertion_of_a_batch_norm():
    wide, narrow = nn.Conv2d(1, 32, 3, padding=1), nn.Conv2d(32, 1, 3, padding=1)
    model = nn.Sequential(wide, norm := nn.BatchNorm2d(32, eps=1), nn.ReLU(), narrow)
    x = torch.randn(1, 1, 64, 16)

    def run():
        # Our own `export` leaves the assertion out, as PyTorch has none.
        module = fx.export_and_import(model.eval(), x, output_type="linalg-on-tensors")
        return jit(module, memory_limit=32_000).main(x.numpy())

    np.testing.assert_allclose(run(), model(x).detach(), atol=1e-5)
    norm.running_var[5] = -1
    with pytest.raises(AssertionError):
        run()


def test_a_transposed_convolution_tiles_along_an_open_batch():
    model = nn.Sequential(nn.ConvTranspose2d(2, 8, 4, 2, 1), nn.Conv2d(8, 1, 1))
    shapes = [(16, 2, 8, 8), (1, 2, 8, 8), (5, 2, 8, 8)]
    fits(model, shapes, {0: Dim("batch", max=16)}, memory_limit=36_000)


def test_an_upsampled_size_follows_from_a_bound_or_a_shape():
    model = nn.Sequential(nn.Upsample(scale_factor=2), nn.Conv2d(2, 1, 1))
    shapes, height = [(1, 2, 9, 4), (1, 2, 3, 4)], {0: (None, None, 9)}
    text = fits(model, shapes, {2: Dim.AUTO}, bounds=height, memory_limit=4000)
    x = torch.randn(shapes[0])
    fixed = jit(text, shapes=height, memory_limit=4000).main
    np.testing.assert_allclose(fixed(x.numpy()), model(x).detach(), atol=1e-5)
    with pytest.raises(BufferizationError, match="static bound"):
        jit(text, memory_limit=4000)
    with pytest.raises(OptionError, match="whole number"):
        jit(text, memory_limit=4e3)


def test_a_group_norm_takes_an_open_batch_and_height():
    model = nn.Sequential(nn.Conv2d(2, 8, 1), norm := nn.GroupNorm(2, 8))
    nn.init.normal_(norm.weight), nn.init.normal_(norm.bias)
    fits(model, [(3, 2, 9, 4), (2, 2, 5, 4)], {0: Dim.AUTO, 2: Dim.AUTO})


def test_a_group_norm_has_pytorchs_gradients():
    model = nn.Sequential(nn.Conv1d(2, 8, 1), nn.GroupNorm(2, 8), nn.Tanh())
    x = torch.randn(3, 2, 9)
    ours, theirs = (
        torch.autograd.grad(each(x).sum(), list(model.parameters()))
        for each in (torch.compile(model, backend="xdsl_bufferize"), model)
    )
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
