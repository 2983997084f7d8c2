"""A layer that a graph repeats is compiled once, and the results stay PyTorch's."""

import copy

import pytest

pytest.importorskip("llvmlite")
pytest.importorskip("torch_mlir")
torch = pytest.importorskip("torch")
nn = torch.nn
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


@pytest.fixture
def calls(monkeypatch):
    """For each graph that is cut into pieces, how often its commonest one is called."""
    from xdsl_bufferize.pytorch import backend, repeats

    torch.compiler.reset()
    torch.manual_seed(0)
    found, as_calls = [], backend.as_calls

    def counting(graph, pieces):
        functions = [piece.function for piece in pieces]
        found.append(max(map(functions.count, functions)))
        return as_calls(graph, pieces)

    monkeypatch.setattr(backend, "as_calls", counting)
    # Small models are cut too, since they are quicker to test.
    monkeypatch.setattr(repeats, "_MIN_SAVING", 16)
    return found


def compiled(model, **options):
    return torch.compile(model, backend="xdsl_bufferize", fullgraph=True, **options)


def layer(x, weight, other, scale=0.5):
    low, high = (x @ weight.T).tanh().chunk(2, -1)
    best, _ = x.max(-1, keepdim=True)
    return (torch.cat([high, -low], -1) * scale + other.sin() - best).cos()


def test_layers_that_only_look_alike_stay_apart(calls):
    def f(x, weights):
        history = [x, x + 1]
        for n, weight in enumerate(weights):
            # These have the same ops as the others, but another operand or constant.
            other = history[-1] if n == 2 else history[-2]
            history.append(layer(history[-1], weight, other, 0.25 if n == 7 else 0.5))
        return history[-1], history[4].T, weights[0].T

    inputs = torch.randn(3, 4), [torch.randn(4, 4) for _ in range(9)]
    torch.testing.assert_close(compiled(f)(*inputs), f(*inputs), check_stride=True)
    assert calls[0] > 2


def test_each_layer_updates_its_own_state_at_open_sizes(calls):
    def f(x, weight, states):
        for state in states:
            x = layer(x.reshape(-1, 4), weight, weight[0]).reshape(x.shape)
            state.add_(x.sum((0, 1)))
        return x

    ours, weight = compiled(f), torch.randn(4, 4)
    states, wanted = ([torch.zeros(4) for _ in range(5)] for _ in range(2))
    for x in torch.randn(3, 5, 4), torch.randn(2, 7, 4):
        torch._dynamo.mark_dynamic(x, [0, 1])
        torch.testing.assert_close(ours(x, weight, states), f(x, weight, wanted))
        torch.testing.assert_close(states, wanted)
    assert len(calls) == 1
    assert calls[0] > 2


@pytest.mark.usefixtures("calls")
def test_layers_may_read_memory_by_strides():
    def f(x, weights):
        for weight in weights:
            x = layer(x.as_strided((4, 4), (1, 4)), weight, x)
        return x

    inputs = torch.randn(4, 4), [torch.randn(4, 4) for _ in range(4)]
    torch.testing.assert_close(compiled(f)(*inputs), f(*inputs))


def test_gradients_pass_through_repeated_layers(calls):
    blocks = ([nn.Linear(4, 4), nn.LayerNorm(4), nn.Tanh()] for _ in range(5))
    theirs = nn.Sequential(*(each for block in blocks for each in block))
    ours, x = copy.deepcopy(theirs), torch.randn(6, 4)
    compiled(ours)(x).square().sum().backward()
    theirs(x).square().sum().backward()
    for got, wanted in zip(ours.parameters(), theirs.parameters(), strict=True):
        torch.testing.assert_close(got.grad, wanted.grad, atol=1e-4, rtol=1e-4)
    assert len(calls) == 2


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_a_language_model_generates_with_a_static_cache(calls, family):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 4}
    if family == "llama":
        sizes |= {"num_key_value_heads": 2, "intermediate_size": 24}
    config = transformers.AutoConfig.for_model(
        family, vocab_size=50, initializer_range=0.5, eos_token_id=None, **sizes
    )
    model = transformers.AutoModelForCausalLM.from_config(config).eval()

    def generate(prompt):
        made = model.generate(
            prompt,
            max_new_tokens=6,
            cache_implementation="static",
            return_dict_in_generate=True,
            output_logits=True,
        )
        return made.sequences, made.logits

    prompt = torch.randint(50, (1, 5))
    wanted = generate(prompt)
    model.forward = compiled(model.forward)
    torch.testing.assert_close(generate(prompt), wanted, atol=1e-3, rtol=1e-3)
    assert len(calls) == 2
    assert min(calls) >= 2
