"""Takes a graph from `torch.compile`, through torch-mlir, to `jit`."""

# PyTorch's tracing API is partly untyped, and torch-mlir has no types.
# pyright: basic, reportMissingImports=false

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch.fx import GraphModule
from torch.nn.attention import SDPBackend, sdpa_kernel

from xdsl_bufferize.backend.jit.compiled_module import jit
from xdsl_bufferize.pytorch.calls import as_calls
from xdsl_bufferize.pytorch.decompositions import decompositions
from xdsl_bufferize.pytorch.explaining import add_to_page
from xdsl_bufferize.pytorch.lowering import as_linalg
from xdsl_bufferize.pytorch.repeats import pieces_of
from xdsl_bufferize.pytorch.splitting import Split
from xdsl_bufferize.pytorch.tensors import as_array, as_tensor, bounds_of
from xdsl_bufferize.utils.options import OptionError

_OPTIONS = ("explain", "fastmath", "fuse", "memory_limit", "threads")
_ON_WHOLE_GRAPHS = ("explain", "memory_limit")


def compile_graph(
    graph: GraphModule,
    example_inputs: Sequence[Any],
    options: Mapping[str, Any] | None = None,
) -> Callable[..., Any]:
    """
    The `options` are those of `jit`, and hold for each graph on its own. `explain` is
    the path of a page that shows the graphs.
    """
    for name in options or ():
        if name not in _OPTIONS:
            raise OptionError(
                f"the back end has no option {name!r}; it has {', '.join(_OPTIONS)}"
            )
    # PyTorch itself reorders sums, so its users expect no particular order.
    defaults = {"fastmath": True, "threads": torch.get_num_threads()}
    trace = aot_autograd(
        fw_compiler=partial(_compile_traced, {**defaults, **(options or {})}),
        decompositions=decompositions(),
        keep_inference_input_mutations=True,
    )
    # torch-mlir cannot lower the backward op of PyTorch's own attention kernel.
    with sdpa_kernel(SDPBackend.MATH):
        return trace(graph, example_inputs)


def _compile_traced(
    options: Mapping[str, Any], graph: GraphModule, _: Sequence[Any]
) -> Callable[[list[Any]], Any]:
    """Compiles a forward or a backward graph of ATen ops."""
    split = Split(graph)
    outer = split.outer(_compile_inner(split, options)) if split.results else graph

    def run(arguments: list[Any]) -> Any:
        return outer(*arguments)

    # This tells PyTorch that the function takes its arguments as one list.
    run._boxed_call = True  # pyright: ignore[reportFunctionMemberAccess]
    return run


def _lowered(inner: GraphModule, options: Mapping[str, Any]) -> Any:
    # To meet a limit, tiling may have to join the ops of several layers. A page must
    # tell the layers apart.
    stays_whole = any(options.get(name) is not None for name in _ON_WHOLE_GRAPHS)
    if not stays_whole and (pieces := pieces_of(inner.graph)):
        return as_calls(inner.graph, pieces)
    return as_linalg(inner)


def _compile_inner(
    split: Split, options: Mapping[str, Any]
) -> Callable[..., list[torch.Tensor]]:
    given = (bounds_of(value) for value in split.argument_values())
    settings = {
        "input_output_aliases": split.updates,
        "bounds": {number: each for number, each in enumerate(given) if any(each)},
        **options,
    }
    graph, page = split.inner(), settings.pop("explain", None)
    main = jit(lowered := _lowered(graph, options), **settings).main
    if page is not None:
        add_to_page(page, graph, lowered, settings)
    donated = list(split.updates)
    dtypes = [node.meta["val"].dtype for node in split.results]

    def call(*arguments: Any) -> list[torch.Tensor]:
        arrays = list(map(as_array, arguments))
        results = main(*arrays) if len(dtypes) > 1 else [main(*arrays)]
        # An argument that was updated in place comes back as the same array.
        updated = {id(arrays[n]): arguments[n] for n in donated}
        return [
            updated[id(array)] if id(array) in updated else as_tensor(array, dtype)
            for array, dtype in zip(results, dtypes, strict=True)
        ]

    return call
