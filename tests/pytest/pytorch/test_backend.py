"""`torch.compile` with our back end gives what eager PyTorch gives."""

import copy
import re
from importlib.metadata import entry_points

import pytest

from xdsl_bufferize import parse_module
from xdsl_bufferize.compat.context import new_context
from xdsl_bufferize.transforms.bufferize import BufferizePass

from .compiling import compiled

pytest.importorskip("llvmlite")
pytest.importorskip("torch_mlir")
torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


@pytest.fixture(autouse=True)
def _start_afresh():
    torch.compiler.reset()
    torch.manual_seed(0)


def test_the_entry_point_names_the_back_end():
    (point,) = entry_points(group="torch_dynamo_backends", name="xdsl_bufferize")
    assert point.load().__name__ == "compile_graph"


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(1))

    def forward(self, x):
        return self.total.add_(x) * 1


def test_a_module_keeps_its_state():
    model = compiled(Counter())
    results = [model(torch.ones(1)) for _ in range(3)]
    assert [each.item() for each in results] == [1, 2, 3]


@pytest.mark.parametrize("layout", [lambda t: t, lambda t: t.T, lambda t: t[:, ::2]])
def test_a_mutated_input_changes_in_any_layout(layout):
    def step(cache, row, at):
        before = cache.sum(0)
        cache.index_copy_(0, at, row)
        return before, cache.sum(0)

    ours = torch.randn(6, 6)
    theirs, row = ours.clone(), torch.randn(1, layout(ours).shape[1])
    got = compiled(step)(layout(ours), row, torch.tensor([2]))
    torch.testing.assert_close(got, step(layout(theirs), row, torch.tensor([2])))
    assert torch.equal(ours, theirs)


def test_weights_are_read_at_each_call():
    model, x = nn.Linear(8, 4).requires_grad_(False), torch.randn(2, 8)
    ours = compiled(model)
    ours(x)
    model.weight.mul_(2)
    torch.testing.assert_close(ours(x), model(x))


def test_open_sizes_compile_once():
    model = nn.Sequential(nn.Linear(8, 6), nn.GELU(), nn.Linear(6, 4, bias=False))
    ours = compiled(model.requires_grad_(False), dynamic=True)
    ours(torch.randn(2, 3, 8))
    with torch.compiler.set_stance("fail_on_recompile"):
        for x in torch.randn(5, 7, 8), torch.randn(3, 2, 8):
            torch.testing.assert_close(ours(x), model(x))


def test_attention_of_open_batch_and_length():
    model = nn.TransformerEncoderLayer(8, 2, 16, 0.0, batch_first=True)
    model.requires_grad_(False)
    ours = compiled(model, dynamic=True)
    for x in torch.randn(3, 5, 8), torch.randn(4, 7, 8):
        torch.testing.assert_close(ours(x), model(x))


@pytest.mark.parametrize(
    "views", [lambda t: (t, t), lambda t: (t, t.T), lambda t: (t[:3], t[1:])]
)
def test_mutated_inputs_may_share_memory(views):
    def f(a, b):
        a.mul_(2)
        b.add_(1)
        return a + b

    ours = torch.randn(4, 4)
    theirs = ours.clone()
    torch.testing.assert_close(compiled(f)(*views(ours)), f(*views(theirs)))
    assert torch.equal(ours, theirs)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_grouped_attention_does_not_repeat_its_keys(dtype):
    def f(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, enable_gqa=True)

    q, k, v = (torch.randn(2, *n, 64).to(dtype) for n in [(8, 3), (2, 200), (2, 200)])
    # The keys take 800 KiB as floats, once they are repeated for each head. Without
    # fusion, nothing is tiled to fit the limit.
    ours = compiled(f, fuse=False, memory_limit="700KiB")
    torch.testing.assert_close(ours(q, k, v), f(q, k, v), atol=5e-3, rtol=1e-2)


@pytest.mark.parametrize("rows", [1, 4])
def test_a_narrow_weight_is_neither_widened_nor_transposed(rows, monkeypatch):
    from xdsl_bufferize.pytorch import backend

    programs, jit = [], backend.jit

    def recording(source, **options):
        programs.append(source)
        return jit(source, **options)

    monkeypatch.setattr(backend, "jit", recording)
    model = nn.Linear(512, 512).bfloat16().requires_grad_(False)
    x = torch.randn(rows, 512).bfloat16()
    torch.testing.assert_close(compiled(model)(x), model(x))
    module = parse_module(str(programs[0]))
    BufferizePass(fuse=True, arena=False).apply(new_context(), module)
    assert "memref.alloc" in str(module)
    assert not re.search(r"memref.alloc.*512x512", str(module))


def test_an_open_size_may_shape_a_new_tensor():
    def f(x):
        return torch.zeros(2, 3, x.shape[0], 4).index_fill(1, torch.tensor([1]), 1) + x

    ours = compiled(f, dynamic=True)
    for x in torch.randn(5, 1), torch.randn(7, 1):
        torch.testing.assert_close(ours(x), f(x))


def test_an_updated_input_may_be_returned():
    def f(count, x):
        count.add_(1)
        return count, count[1:], x * count

    count, x = torch.arange(3), torch.ones(3)
    same, rest, product = compiled(f)(count, x)
    assert same is count
    assert rest.data_ptr() == count[1:].data_ptr()
    assert count.tolist() == product.tolist() == [1, 2, 3]


def test_results_keep_their_strides_and_share_memory():
    def f(x):
        y = x.T * 2
        return y, y[1], x[0]

    x = torch.randn(3, 4)
    got, wanted = compiled(f)(x), f(x)
    torch.testing.assert_close(got, wanted, check_stride=True)
    assert got[1].data_ptr() == got[0][1].data_ptr()
    assert got[2].data_ptr() == x.data_ptr()


def test_dropout_follows_pytorchs_seed():
    ours, x = compiled(nn.Dropout(0.25)), torch.ones(4000, requires_grad=True)
    first, second = ours(x), ours(x)
    torch.manual_seed(0)
    assert torch.equal(first, ours(x))
    assert not torch.equal(first, second)
    assert 900 < (first == 0).sum() < 1100
    first.sum().backward()
    torch.testing.assert_close(x.grad, first)


def convnet():
    layers = nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU()
    head = nn.MaxPool2d(2), nn.Flatten(), nn.Linear(64, 5)
    return nn.Sequential(*layers, *head), torch.randn(6, 3, 8, 8)


def transformer():
    layer = nn.TransformerEncoderLayer(8, 2, 16, 0.0, batch_first=True)
    model = nn.Sequential(nn.Embedding(9, 8), layer, nn.Flatten(), nn.Linear(32, 5))
    return model, torch.randint(9, (6, 4))


@pytest.mark.parametrize("make", [convnet, transformer])
def test_training_follows_eager_losses(make):
    (theirs, x), labels = make(), torch.randint(5, (6,))
    ours = copy.deepcopy(theirs)

    def losses(model):
        optimizer = torch.optim.SGD(model.parameters(), 0.05)
        for _ in range(20):
            optimizer.zero_grad()
            (loss := F.cross_entropy(model(x), labels)).backward()
            optimizer.step()
            yield loss.item()

    wanted = list(losses(theirs))
    assert list(losses(compiled(ours))) == pytest.approx(wanted, rel=1e-3)
    assert wanted[-1] < wanted[0] / 2
    torch.testing.assert_close(
        ours.state_dict(), theirs.state_dict(), atol=1e-4, rtol=0
    )


def test_a_limit_holds_for_the_bound_of_an_open_size():
    model = nn.Sequential(nn.Linear(8, 512), nn.Tanh(), nn.Linear(512, 2))
    x = torch.randn(300, 8)
    torch._dynamo.mark_dynamic(x, 0, min=2, max=1000)
    model.requires_grad_(False)
    torch.testing.assert_close(compiled(model, None, memory_limit="64KiB")(x), model(x))
    torch.compiler.reset()
    with pytest.raises(Exception, match=r"needs \d+ bytes, but memory-limit is 4000"):
        compiled(model, None, memory_limit=4000)(x)


@pytest.mark.parametrize(
    ("function", "op"),
    [
        (lambda x: torch.linalg.matrix_exp(x * 2), "linalg_matrix_exp"),
        (lambda x: torch.multinomial(x.exp(), 1), "multinomial"),
    ],
)
def test_a_refusal_names_the_op_and_the_line(function, op):
    with pytest.raises(Exception, match=op) as caught:
        compiled(function)(torch.randn(3, 3))
    said = str(caught.value.inner_exception)
    assert "test_backend.py" in said
    assert str(function.__code__.co_firstlineno) in said


def test_an_unknown_option_is_refused():
    with pytest.raises(Exception, match=r"no option 'limit'; it has .*fastmath"):
        compiled(lambda x: x + 1, limit=3)(torch.ones(1))
