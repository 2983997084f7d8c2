"""`explain` names the layers of a PyTorch model, exported or compiled."""

import html
import re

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


def compiled(model, **options):
    torch.compiler.reset()
    return torch.compile(model, backend="xdsl_bufferize", options=options)


def sections(page):
    return html.unescape(page.read_text()).split("<section")[1:]


def test_the_page_has_the_forward_and_the_backward_graph(tmp_path):
    page = tmp_path / "net.html"
    loss = compiled(Net(), explain=page)(torch.randn(16, 8)).sum()
    assert len(sections(page)) == 1
    loss.backward()
    forward, backward = sections(page)
    assert "graph 1 (forward)" in forward
    assert "graph 2 (backward)" in backward
    for each in forward, backward:
        assert f"{FRAME}, blocks[1].mlp[" in each.split("By buffer")[0]


def test_the_page_shows_what_was_compiled(tmp_path, monkeypatch):
    from xdsl_bufferize.backend.jit import compiled_module

    sizes, take_weights = [], compiled_module.take_weights

    def record(module):
        allocations = (op for op in module.walk() if op.name == "memref.alloc")
        sizes.extend(str(op.memref.type) for op in allocations)
        return take_weights(module)

    monkeypatch.setattr(compiled_module, "take_weights", record)
    model = nn.Sequential(nn.Linear(8, 256), nn.Tanh(), nn.Linear(256, 8))

    def step(total, x):
        total += model(x)
        return x.exp()

    with torch.no_grad():
        small = compiled(step, explain=str(tmp_path / "a.html"), memory_limit="80KiB")
        small(torch.zeros(1024, 8), torch.randn(1024, 8))
    (section,) = sections(tmp_path / "a.html")
    assert re.findall(r"<b class=..>allocation.*?<code>(memref<.*?>)", section, re.S) == sizes  # fmt: skip
    assert 0 < int(re.search(r'data-peak-bytes="(\d+)', section)[1]) <= 80 * 1024
    assert 'data-layer="model[0]"' in section


def test_a_model_of_pytorchs_own_classes_has_layers_but_no_lines(tmp_path):
    model = nn.Sequential(nn.Linear(8, 64), nn.Sequential(nn.Linear(64, 8)))
    with torch.no_grad():
        compiled(model, explain=tmp_path / "a.html")(torch.randn(4, 8))
    layers = re.findall(r'data-layer="(.*?)"', *sections(tmp_path / "a.html"))
    assert layers == ["model[0]", "model[1][0]"]


@pytest.mark.parametrize(
    ("path", "message"), [(True, "takes a page's path"), ("no/a.html", "No such file")]
)
def test_a_bad_path_is_refused(path, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(Exception, match=message):
        compiled(lambda x: x + 1, explain=path)(torch.ones(1))


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("blocks.0.1.fc2", "blocks[0][1].fc2"),
        ("L['self']._modules['blocks']._modules['3'].mlp", "blocks[3].mlp"),
        ("getattr(getattr(L['self'].blocks, '2'), 'a b')", "blocks[2].a b"),
        ("G['net'].head", "net.head"),
    ],
)
def test_pytorchs_spellings_of_a_layer(path, name):
    from xdsl_bufferize.pytorch.explaining import _layer_of

    node = torch.fx.Graph().placeholder("x")
    node.meta["nn_module_stack"] = {"key": (path, nn.Linear)}
    assert _layer_of(node) == name
