"""`torch.compile` with our back end gives what eager PyTorch gives."""

import copy
import re
from importlib.metadata import entry_points

import pytest

from xdsl_bufferize import parse_module
from xdsl_bufferize.compat.context import new_context
from xdsl_bufferize.transforms.bufferize import BufferizePass

pytest.importorskip("llvmlite")
pytest.importorskip("torch_mlir")
torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


@pytest.fixture(autouse=True)
def _start_afresh():
    torch.compiler.reset()
    torch.manual_seed(0)


def compiled(model, dynamic=False, **options):
    return torch.compile(
        model,
        backend="xdsl_bufferize",
        fullgraph=True,
        dynamic=dynamic,
        options=options,
    )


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


def test_types_that_numpy_or_mlir_lack():
    def f(pixels, x):
        return pixels + 100, pixels // 3, x * 2, x > 0, x.float().sum()

    inputs = torch.tensor([100, 200], dtype=torch.uint8), torch.randn(4).bfloat16()
    torch.testing.assert_close(compiled(f)(*inputs), f(*inputs))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_narrow_floats_are_rounded_once_for_each_op(dtype):
    def f(ones, x):
        return ones.sum(), ones.mean(), ones.cumsum(0), x * 0.1, x / 0.3

    inputs = torch.ones(3000, dtype=dtype), torch.randn(200).to(dtype)
    torch.testing.assert_close(compiled(f)(*inputs), f(*inputs), atol=0, rtol=0)


def test_unsigned_bytes_are_compared_without_a_sign():
    def f(x):
        ordered = x.sort(), x.topk(2), x.max(0), F.max_pool2d(x.view(1, 1, 2, 2), 2)
        ordered += x.kthvalue(2), F.max_pool3d(x.view(1, 1, 1, 2, 2), (1, 2, 2))
        return *ordered, x.max(), x.argmax(), x.sum(), x > 100, x / 255, x % 7

    x = torch.tensor([200, 3, 255, 90], dtype=torch.uint8)
    torch.testing.assert_close(compiled(f)(x), f(x))


def test_unsigned_bytes_and_booleans_never_get_a_sign():
    def f(x, flags, places):
        joined = torch.cat([x, places]), torch.stack([x, x / 2]), torch.cat([flags, x])
        square, counted = x.view(2, 2), torch.arange(198, 202, dtype=torch.uint8)
        greatest = x.scatter_reduce(0, places, x, "amax")
        return *joined, square @ square, counted.float(), greatest, flags.sort()[0]

    x = torch.tensor([200, 3, 255, 0], dtype=torch.uint8)
    inputs = x, x > 2, torch.tensor([1, 2, 3, 0])
    torch.testing.assert_close(compiled(f)(*inputs), f(*inputs))


def test_floats_are_divided_as_in_pytorch():
    def f(x, y, n):
        quotients = x // y, x // 0.1, 3 // y, n // 0.3, x.bfloat16() // 2
        rests = x.fmod(y), x.fmod(-0.3), x.half().fmod(y.half()), n.fmod(3)
        return *quotients, *rests, 1 / x, n.reciprocal()

    y = torch.tensor([1, -7, 6, 1e9, 0.1, -0.3, 0, torch.inf, -torch.inf, torch.nan])
    inputs = y[:, None].clone(), y, torch.tensor([0, 5, -7])
    torch.testing.assert_close(compiled(f)(*inputs), f(*inputs), equal_nan=True)


def test_a_scatter_takes_a_negative_dimension():
    def f(x, at, y):
        reduced = x.scatter_reduce(-1, at, y, "amax")
        return x.scatter_add(-1, at, y), x.scatter(-2, at.T[:2], y), reduced

    inputs = torch.randn(2, 3), torch.tensor([[0, 1, 1]]), torch.randn(2, 3)
    torch.testing.assert_close(compiled(f)(*inputs), f(*inputs))


def test_a_nan_differs_from_itself():
    def f(x):
        return x == x, x == x.clone(), x.isfinite(), x.isclose(x), x.half() == x

    x = torch.tensor([torch.nan, torch.inf, -0.0, 1, 0.1])
    torch.testing.assert_close(compiled(f)(x), f(x))


def test_a_running_sum_of_logarithms_does_not_overflow():
    def f(x):
        return x.logcumsumexp(0), x.logcumsumexp(-1)

    inf = torch.inf
    x = torch.tensor([[1, 100, -200, 3, 101], [-inf, -inf, -200, inf, inf]])
    x = torch.cat([x, torch.tensor([[0, 1, torch.nan, 2, 3]])])
    torch.testing.assert_close(compiled(f)(x), f(x), equal_nan=True)


def test_ops_on_constants_are_folded_as_in_pytorch():
    def f(x):
        constants = (torch.full((1,), value) for value in (1.0, 0.1, 2, True))
        pairs = [(each, number) for each in constants for number in (0, 1, 0.1)]
        compared = torch.cat([torch.cat([a < b, a == b]) for a, b in pairs])
        true = torch.full((2,), True)
        return compared & x, (true + true) & x, torch.full((2,), -7) % 3 * x

    x = torch.tensor(True)
    torch.testing.assert_close(compiled(f)(x), f(x))


def test_integers_stay_exact():
    def f(x, y):
        return x // y, x // -3, 7 // x, x % y, x % -3, x**3, x.to(torch.int8) // 3

    inputs = torch.tensor([-7, 7, 2**55 + 1, -6]), torch.tensor([2, -2, 3, -3])
    torch.testing.assert_close(compiled(f)(*inputs), f(*inputs), atol=0, rtol=0)


def test_a_nan_is_not_lost():
    def f(x):
        indices = x.argmax(), x.argmin(0), x.argmax(keepdim=True)
        bounded = x.clamp(0, 3), F.relu6(x), x.clamp(x[1]), x.maximum(x.T)
        return *indices, *bounded, x.minimum(x.T), x.max(1), x.min(1, True)

    x = torch.tensor([[torch.inf, torch.nan], [4.0, -2.0]])
    torch.testing.assert_close(compiled(f)(x), f(x), equal_nan=True)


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
