"""The ops that torch-mlir lacks or gets wrong give what eager PyTorch gives."""

import pytest

from .compiling import compiled

pytest.importorskip("llvmlite")
pytest.importorskip("torch_mlir")
torch = pytest.importorskip("torch")
F = torch.nn.functional
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


@pytest.fixture(autouse=True)
def _start_afresh():
    torch.compiler.reset()
    torch.manual_seed(0)


def test_types_that_numpy_or_mlir_lack():
    def f(pixels, x):
        return pixels + 100, pixels // 3, x * 2, x > 0, x.float().sum()

    inputs = torch.tensor([100, 200], dtype=torch.uint8), torch.randn(4).bfloat16()
    torch.testing.assert_close(compiled(f)(*inputs), f(*inputs))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_narrow_floats_are_rounded_once_for_each_op(dtype):
    def f(ones, x):
        scattered = x[:1].scatter_add(0, torch.zeros(3000, dtype=torch.int64), ones)
        return ones.sum(), ones.mean(), ones.cumsum(0), x * 0.1, x / 0.3, scattered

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


def test_a_narrow_quotient_is_rounded_before_it_is_cut():
    def f(x, y):
        return x.div(y, rounding_mode="trunc")

    inputs = torch.tensor([3.0, 7]).bfloat16(), torch.tensor([0.2, -2]).bfloat16()
    assert compiled(f)(*inputs).tolist() == f(*inputs).tolist() == [15, -3]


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


def test_a_product_of_bytes_wraps_around():
    def f(x):
        return x @ x, x[0] @ x[1], F.linear(x[0], x[1], x[0, 0])

    x = torch.randint(-128, 128, (2, 3, 3), dtype=torch.int8)
    torch.testing.assert_close(compiled(f)(x), f(x))


def test_an_integer_is_negated_exactly():
    def f(x):
        return -x, -x.to(torch.uint8)

    x = torch.tensor([2**55 + 1, -(2**55) - 3, 0, 200])
    torch.testing.assert_close(compiled(f)(x), f(x))


def test_booleans_are_added_and_converted_without_wrapping():
    def f(flags, at):
        added = flags.index_add(0, at, flags), flags.scatter_add(0, at, flags)
        return *added, flags.cfloat(), (flags.to(torch.uint8) * 200).cfloat()

    inputs = torch.tensor([True, True, False]), torch.tensor([0, 2, 1])
    torch.testing.assert_close(compiled(f)(*inputs), f(*inputs))


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_max_pool_finds_its_indices_among_nans_and_padding(dynamic):
    def f(x):
        return (
            F.max_pool2d(x, 3, 2, 1, ceil_mode=True, return_indices=True),
            F.max_pool2d(x, 2, 1, 1, dilation=2, return_indices=True),
            F.adaptive_max_pool3d(x[None], (1, 3, 2), return_indices=True),
        )

    x = torch.randint(0, 3, (2, 5, 6)).float()
    x[0, :2, :2], x[1, 2, 2:4] = -torch.inf, torch.nan
    torch.testing.assert_close(compiled(f, dynamic)(x), f(x), equal_nan=True)


def test_integers_are_pooled():
    def f(x):
        return F.max_pool2d(x, 2, padding=1), F.max_pool3d(x, 2, return_indices=True)

    x = torch.randint(-(2**60), 0, (1, 2, 4, 4))
    torch.testing.assert_close(compiled(f)(x), f(x))


def test_a_sample_outside_the_image_ignores_the_first_pixel():
    def f(x, grid):
        return F.grid_sample(x, grid), F.grid_sample(x, grid, "nearest")

    x, grid = torch.randn(1, 2, 3, 4), torch.rand(1, 6, 6, 2) * 3 - 1.5
    x[0, 0, 0, 0] = torch.nan
    torch.testing.assert_close(compiled(f)(x, grid), f(x, grid), equal_nan=True)


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_a_bag_of_embeddings(mode):
    def f(table, words, starts, weights):
        options = {"mode": mode, "per_sample_weights": weights}
        return (
            F.embedding_bag(words, table, starts, **options),
            F.embedding_bag(words, table, starts, padding_idx=2, **options),
        )

    words, starts = torch.tensor([1, 2, 2, 0, 3]), torch.tensor([0, 2, 2, 3])
    inputs = torch.randn(4, 3), words, starts, torch.randn(5) if mode == "sum" else None
    torch.testing.assert_close(compiled(f)(*inputs), f(*inputs))


@pytest.mark.parametrize("threshold", [0, 100])
def test_a_mask_may_select_anything_or_nothing(threshold):
    def f(x, mask, each):
        columns = x.clone()
        columns[:, mask[0]] = x[:, :1]
        added = x.index_put((mask[:, 0],), x[0], accumulate=True)
        raised = x.clone()
        raised[mask] += 1
        return columns, added, raised, x.index_put((mask,), each), x[mask].sum()

    x = torch.randn(4, 5)
    inputs = x, x > threshold, torch.randn(int((x > threshold).sum()))
    torch.testing.assert_close(compiled(f)(*inputs), f(*inputs))


@pytest.mark.parametrize(("places", "count"), [(4, 3), (4, 0), (1, 1)])
def test_a_mask_must_fit_the_tensor_and_the_values(places, count):
    mask = torch.tensor([True, False, True, False])[:places]
    with pytest.raises(Exception, match=r"out of bounds|does not fit"):
        compiled(torch.index_put)(torch.zeros(4), (mask,), torch.ones(count))


def test_channels_stay_last():
    def f(x, weight):
        masked = x.index_put((x > 0,), torch.zeros(()))
        pooled = F.adaptive_max_pool2d(x, 2, return_indices=True)
        results = masked, *pooled, F.conv_transpose2d(x, weight, groups=2)
        return [each.permute(0, 2, 3, 1).view(2, -1) for each in results]

    x = torch.randn(2, 4, 3, 5).contiguous(memory_format=torch.channels_last)
    weight = torch.randn(4, 3, 2, 2)
    torch.testing.assert_close(compiled(f)(x, weight), f(x, weight))


def test_tensors_without_elements_are_stacked():
    def f(x, y):
        return torch.stack([x, x]), x.to(torch.uint8), y + x.sum()

    inputs = torch.ones(0, 1, 0), torch.ones(2)
    torch.testing.assert_close(compiled(f)(*inputs), f(*inputs))


def test_an_open_size_may_be_the_first_operand():
    def f(x):
        return x.size(0) - x

    ours = compiled(f, dynamic=True)
    for x in torch.randn(3), torch.randn(5):
        torch.testing.assert_close(ours(x), f(x))


def test_pytorch_decomposes_what_torch_mlir_has_no_name_for():
    def f(x):
        return x[0].addmv(x, x[1]), x.narrow_copy(0, 1, 2), x.dist(x.T)

    x = torch.randn(3, 3)
    torch.testing.assert_close(compiled(f)(x), f(x))


WINDOWS = {
    "strided": ((2, 4, 2, 3), lambda x, w: F.conv2d(x, w, None, 2, "valid")),
    "depthwise": ((4, 1, 3, 3), lambda x, w: F.conv2d(x, w, None, 2, 1, groups=4)),
    "grouped": ((6, 2, 2, 2), lambda x, w: F.conv2d(x, w, None, 1, 3, 2, groups=2)),
    "transposed": ((4, 3, 3, 2), lambda x, w: F.conv_transpose2d(x, w, None, 2, 1, 1)),
    "transposed-depthwise": (
        (4, 1, 3, 3),
        lambda x, w: F.conv_transpose2d(x, w, w[:, 0, 0, 0], 2, 1, 1, groups=4),
    ),
    "average": ((), lambda x, w: w * F.avg_pool2d(x, 3, 2, 1, True, False)),
    "side-by-side": ((), lambda x, w: w * F.avg_pool2d(x, 2)),
    "adaptive-max": ((), lambda x, w: w * F.adaptive_max_pool2d(x, (4, 3))),
    "pad": ((), lambda x, w: w * F.pad(x, (1, -2, 0, 3))),
}


@pytest.mark.parametrize("name", WINDOWS)
def test_the_gradients_of_a_window(name):
    shape, f = WINDOWS[name]
    inputs = [torch.randn(each, requires_grad=True) for each in ((2, 4, 6, 7), shape)]
    ours, theirs = compiled(f)(*inputs), f(*inputs)
    given = torch.randn_like(theirs)
    got, expected = ((y, torch.autograd.grad(y, inputs, given)) for y in (ours, theirs))
    torch.testing.assert_close(got, expected, atol=1e-4, rtol=1e-4)


def test_the_gradient_of_a_strided_convolution_of_open_sizes():
    model = torch.nn.Conv2d(4, 3, 3, 2, 1)
    ours = compiled(model, dynamic=True)
    for shape in (2, 4, 8, 6), (3, 4, 5, 7):
        inputs = [torch.randn(shape, requires_grad=True), model.weight]
        got, expected = (
            torch.autograd.grad(f(inputs[0]).square().sum(), inputs)
            for f in (ours, model)
        )
        torch.testing.assert_close(got, expected, atol=1e-4, rtol=1e-4)
