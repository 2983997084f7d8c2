"""An exported model gives what eager PyTorch gives, call after call."""

import pickle

import numpy as np
import pytest

from xdsl_bufferize import BufferizationError, explain, jit

pytest.importorskip("llvmlite")
pytest.importorskip("torch_mlir")
torch = pytest.importorskip("torch")
nn, Dim = torch.nn, torch.export.Dim
export = pytest.importorskip("xdsl_bufferize.pytorch").export
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


class Model(nn.Module):
    """Its `forward` is the function, and its buffers are the keywords."""

    def __init__(self, function, **buffers):
        super().__init__()
        self.function = function
        for name, value in buffers.items():
            self.register_buffer(name, value, persistent=name != "hidden")

    def forward(self, *inputs, **keywords):
        return self.function(self, *inputs, **keywords)


def assert_follows(model, *inputs, calls=3):
    main = jit(export(model, *inputs)).main
    for _ in range(calls):
        got = main(*(each.numpy() for each in inputs))
        np.testing.assert_allclose(got, model(*inputs).detach(), atol=1e-5, strict=True)


def shift(self, x):
    old, self.total, self.hidden = self.total, self.hidden + x, self.total
    return old


def remember(self, x):
    change, self.total = (x - self.total) * self.mask, x
    return change


@pytest.mark.parametrize(
    "function",
    [lambda self, x: self.hidden.add_(x), shift, remember],
    ids=["in-place", "shift", "remember"],
)
def test_a_buffer_keeps_its_value(function):
    """The layer's buffer has the same name as one of the root module's."""
    mask = torch.tensor([True, False, True])
    root = Model(lambda self, x: self.layer(x), total=torch.ones(3))
    root.layer = Model(
        function, total=torch.zeros(3), hidden=torch.arange(3.0), mask=mask
    )
    assert_follows(root, torch.tensor([1.0, 2, 4]), calls=4)


@pytest.mark.parametrize(
    ("first", "step", "what"),
    [
        (None, lambda self, x: setattr(self, "kept", x), "self.kept,"),
        (
            torch.zeros(1),
            lambda self, x: setattr(self, "kept", x),
            "shape or the dtype",
        ),
        (torch.zeros(2), lambda self, x: setattr(self.kept, "data", x), "kept.data"),
    ],
    ids=["none", "shape", "data"],
)
def test_a_buffer_that_cannot_be_followed_is_refused(first, step, what):
    with pytest.raises(BufferizationError, match=f"changes .*{what}"):
        export(Model(step, kept=first), torch.ones(2))


def test_state_is_saved_and_a_cache_is_not_printed():
    def step(self, row):
        self.cache.index_copy_(0, self.main, row)
        self.main += 1
        self.seen.logical_not_()
        return self.cache.sum(0) * self.seen

    model = Model(
        step,
        cache=torch.zeros(4096, 4),
        main=torch.zeros(1, dtype=torch.long),
        seen=torch.tensor([True, False, False, True]),
    )
    row = torch.ones(1, 4)
    text = export(model, row)
    assert len(text) < model.cache.nbytes
    compiled = jit(text)
    for _ in range(3):
        assert compiled.main(row.numpy()).tolist() == model(row).tolist()
        compiled = pickle.loads(pickle.dumps(compiled))


def test_a_layer_that_is_used_twice_has_one_state():
    counter = Model(lambda self, x: self.total.add_(x) * 1, total=torch.zeros(2))
    assert_follows(nn.Sequential(counter, nn.Linear(2, 2), counter), torch.ones(2))


def test_attributes_that_are_no_state_are_taken():
    model = Model(lambda self, x: self.rnn(self.linear(x))[0])
    model.linear, model.rnn = nn.utils.weight_norm(nn.Linear(2, 2)), nn.GRU(2, 2)
    assert_follows(model, torch.randn(2, 2), calls=1)


@pytest.mark.parametrize(
    ("first", "change"),
    [
        (0, lambda old, x: old + 1),
        (None, lambda old, x: x),
        (torch.zeros(1), lambda old, x: old + x),
        ([], lambda old, x: [*old, x]),
        (torch.zeros(1), lambda old, x: None),
        ([1, 2], lambda old, x: old[:-1]),
        ("prefill", lambda old, x: "decode"),
        (np.zeros(1), lambda old, x: np.add(old, 1, out=old)),
    ],
    ids=["number", "none", "tensor", "list", "dropped", "popped", "text", "numpy"],
)
def test_state_in_a_plain_attribute_is_refused(first, change):
    def step(self, x):
        self.kept = change(self.kept, x)
        return x + 1

    model = nn.Sequential(Model(step))
    model[0].kept = first
    with pytest.raises(BufferizationError, match=r"changes self\.0\.kept"):
        export(model, torch.ones(1))
    assert not model._forward_hooks


def test_one_example_may_stand_for_several_tensors():
    x, own = torch.ones(1), torch.full((1,), 2.0)
    model = Model(lambda self, a, b, c: torch.cat([a, b, c, self.own]), own=own)
    main = jit(export(model, x, x, own)).main
    assert main(*np.float32([[3], [4], [5]])).tolist() == [3, 4, 5, 2]


def test_buffers_that_overlap_are_refused():
    whole = torch.zeros(4)
    model = Model(lambda self, x: self.a.add_(x) + self.b, a=whole[:2], b=whole[1:3])
    with pytest.raises(BufferizationError, match="a, which shares memory with b"):
        export(model, torch.ones(2))


def test_a_changed_input_is_updated_and_returned_last():
    def step(self, cache, scale, *, row):
        cache[1] = row * scale
        return {"sum": cache.sum(), "nothing": None}

    text = export(Model(step), torch.zeros(3, 2), 5, row=torch.ones(2))
    cache = np.ones((3, 2), np.float32)
    total, new = jit(text).main(cache, np.float32([1, 2]))
    assert (total, cache[1].tolist()) == (19, [5, 10])
    assert new is cache


@pytest.mark.parametrize("options", [{}, {"memory_limit": 4096}])
def test_an_unsigned_result_is_unsigned(options):
    table = torch.tensor([200, 3, 130], dtype=torch.uint8)
    model = Model(lambda self, x: (x // 2 + self.table, x > 100), table=table)
    x = torch.tensor([100, 255, 7], dtype=torch.uint8)
    got = jit(export(model, x), **options).main(x.numpy())
    for ours, theirs in zip(got, model(x), strict=True):
        np.testing.assert_array_equal(ours, theirs.numpy(), strict=True)


def test_batch_and_length_are_open_within_their_range():
    def attend(self, x):
        heads = self.inner(x).view(*x.shape[:2], 2, 4).transpose(1, 2)
        mixed = nn.functional.scaled_dot_product_attention(heads, heads, heads)
        return self.inner(mixed.transpose(1, 2).reshape(x.shape).view(-1, 8))

    model = Model(attend)
    model.inner = nn.Linear(8, 8)
    sizes = {0: Dim("batch", max=4), 1: Dim("length", min=3, max=64)}
    text = export(model, torch.randn(2, 5, 8), dynamic_shapes=[(sizes,)])
    main = jit(text, memory_limit="1MB").main
    for shape in (1, 3, 8), (4, 17, 8):
        x = torch.randn(shape)
        np.testing.assert_allclose(main(x.numpy()), model(x).detach(), atol=1e-5)
    with pytest.raises(ValueError, match="over its bound of 4"):
        main(np.zeros((5, 3, 8), np.float32))
    with pytest.raises((ValueError, AssertionError), match="under its minimum of 3"):
        main(np.zeros((2, 2, 8), np.float32))


def test_a_buffer_is_named_by_its_line_and_layer():
    model = Model(lambda self, x: self.mlp(x))
    model.mlp = nn.Sequential(nn.Linear(2, 512), nn.Linear(512, 2))
    [peak] = explain(export(model, torch.ones(64, 2))).peaks
    line = Model.forward.__code__.co_firstlineno + 1
    assert str(peak.layers[0].at) == f"test_export.py:{line}, mlp[0]"


def test_narrow_and_transposed_weights_keep_their_values():
    weight = torch.randn(5, 3).bfloat16().T
    half = torch.full((3, 5), -0.5, dtype=torch.float16)
    model = Model(
        lambda self, x: x * self.weight + self.half_, weight=weight, half_=half
    )
    assert_follows(model, torch.randn(3, 5), calls=1)
