"""`explain` names the layers of a PyTorch model, exported or compiled."""

import pytest

from xdsl_bufferize import explain

pytest.importorskip("llvmlite")
fx = pytest.importorskip("torch_mlir.fx")
torch = pytest.importorskip("torch")
nn = torch.nn
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.mlp = nn.Sequential(nn.Linear(8, width), nn.Tanh(), nn.Linear(width, 8))

    def forward(self, x):
        return x + self.mlp(x)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList([Block(32), Block(256)])

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        return x


FRAME = f"test_explaining.py:{Block.forward.__code__.co_firstlineno + 1}"


def largest(source):
    return explain(source, "bufferize{fuse}").peaks[0].layers[0]


def test_an_export_has_the_models_lines_and_ours_has_its_layers_too():
    from xdsl_bufferize.pytorch import export

    model, x = Net().eval(), torch.randn(16, 8)
    plain = fx.export_and_import(model, x, output_type="linalg-on-tensors")
    assert largest(plain).name == FRAME
    assert str(largest(export(model, x)).at) == f"{FRAME}, blocks[1].mlp[0]"
