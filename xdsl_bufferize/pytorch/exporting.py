"""
Exports a module as a program that stands alone.

torch-mlir lowers the same graph as for `torch.compile`, in which the module's tensors
are arguments and their new values are results. Then a tensor that never changes becomes
a constant, and one that does becomes a global:

    func @main(%weight, %total, %x) {      ml_program.global mutable @total(...)
      ...                                  func @main(%x) {
      return %new_total, %y                  %weight = arith.constant ...
    }                                        %total = ml_program.global_load @total
                                             ...
                                             ml_program.global_store @total = %new_total
                                             return %y
                                           }
"""

# PyTorch's tracing API is partly untyped, and torch-mlir has no types.
# pyright: basic, reportMissingImports=false, reportAttributeAccessIssue=false

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Node
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._pytree import tree_leaves, tree_map_only
from torch_mlir import ir

from xdsl_bufferize.ir.signature_marks import BOUND, DONATED_TO, IREE_ENCODING
from xdsl_bufferize.pytorch.decompositions import decompositions
from xdsl_bufferize.pytorch.lowering import as_linalg
from xdsl_bufferize.pytorch.state import refuse_shared_state, tracking_state
from xdsl_bufferize.pytorch.tensors import as_array, bounds_of


def export(
    model: torch.nn.Module,
    /,
    *inputs: Any,
    dynamic_shapes: Any = None,
    **keywords: Any,
) -> str:
    """
    Trace `model(*inputs, **keywords)`, and return it as MLIR text with a function
    `@main`. The text holds the weights and the source locations. A buffer that the
    model updates keeps its value from call to call, and the model itself is not
    changed. `dynamic_shapes` is as for `torch.export.export`.
    """
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"expected a torch.nn.Module, not {type(model).__name__}")
    inputs, keywords = _kept_apart(model, (inputs, keywords))
    # PyTorch's own attention kernel has other strides than the ops that replace it,
    # and a later view would fail.
    with sdpa_kernel(SDPBackend.MATH):
        with tracking_state(model):
            program = torch.export.export(
                model, inputs, keywords, dynamic_shapes=dynamic_shapes
            )
        traced = _Traced(program)
    module = as_linalg(traced.graph)
    main = ir.SymbolTable(module.operation)["main"]
    with module.context, main.location:
        _check_least_sizes(main, traced)
        _bind_own_tensors(module, main, traced)
        _mark_signature(main, traced)
    return module.operation.get_asm(enable_debug_info=True)


def _kept_apart(model: torch.nn.Module, examples: Any) -> Any:
    """
    Copy each example that is also another one, or a tensor of the model. PyTorch would
    trace `attention(x, x, x)` as a function that reads only its last argument.
    """
    attributes = tree_leaves([vars(module) for module in model.modules()])
    seen = set(map(id, attributes))

    def distinct(tensor: torch.Tensor) -> torch.Tensor:
        if id(tensor) in seen:
            return tensor.detach().clone()
        seen.add(id(tensor))
        return tensor

    return tree_map_only(torch.Tensor, distinct, examples)


class _Traced:
    """
    The graph of an exported program, and what its arguments and results stand for. The
    results are the model's own, then the inputs that it changes, then its new state.
    """

    def __init__(self, program: ExportedProgram) -> None:
        buffers = _take_buffers(program)
        program = program.run_decompositions(decompositions())
        self.graph = program.graph_module
        graph, signature = self.graph.graph, program.graph_signature
        tensors = {**program.state_dict, **program.constants, **buffers}
        self.own: dict[Node, tuple[str, torch.Tensor]] = {}
        """The name and the value of each argument that is a tensor of the model."""
        by_name: dict[str, Node] = {}
        placeholders = graph.find_nodes(op="placeholder")
        for node, spec in zip(placeholders, signature.input_specs, strict=True):
            if spec.kind is not InputKind.USER_INPUT:
                by_name[str(spec.target)] = node
                self.own[node] = str(spec.target), tensors[str(spec.target)]
            elif isinstance(node.meta["val"], torch.Tensor | torch.SymInt):
                by_name[node.name] = node
            else:
                # Tracing has built a flag, a number or a None into the graph.
                graph.erase_node(node)
        self.arguments: list[Node] = graph.find_nodes(op="placeholder")
        self.inputs = [node for node in self.arguments if node not in self.own]

        output, results, updates = graph.output_node(), list[Any](), dict[Node, Node]()
        values: Any = output.args[0]
        for value, spec in zip(values, signature.output_specs, strict=True):
            if spec.kind is not OutputKind.USER_OUTPUT:
                updates[by_name[str(spec.target)]] = value
            elif value is not None:
                results.append(value)
        self.state = [node for node in self.own if node in updates]
        self.aliases: dict[Node, int] = {}
        """The result that is the new value of each input that the model changes."""
        for node in self.inputs:
            if node in updates:
                self.aliases[node] = len(results)
                results.append(updates[node])
        self.results = results
        output.args = ((*results, *(updates[node] for node in self.state)),)
        refuse_shared_state(
            [self.own[node] for node in self.state],
            [own for node, own in self.own.items() if node.users or node in updates],
        )


def _take_buffers(program: ExportedProgram) -> dict[str, Any]:
    """
    Return the program's buffers, and leave it blank ones. PyTorch cannot trace a write
    to memory that has two names, as the buffer of a layer that is used twice has.
    """
    buffers: dict[str, Any] = {}
    for name in program.graph_signature.buffers:
        home: Any = (
            program.state_dict if name in program.state_dict else program.constants
        )
        buffers[name], home[name] = home[name], torch.empty_like(home[name])
    return buffers


def _check_least_sizes(main: Any, traced: _Traced) -> None:
    """Tracing may have taken a branch that is right only from a `Dim`'s `min` on."""
    block = main.body.blocks[0]
    with ir.InsertionPoint.at_block_begin(block):
        for number, node in enumerate(traced.inputs):
            argument = block.arguments[traced.arguments.index(node)]
            for axis, size in enumerate(getattr(node.meta["val"], "shape", ())):
                # PyTorch traces every open size as if it were at least 2.
                if isinstance(size, torch.SymInt) and (least := _least(size)) > 2:
                    name = f"dimension {axis} of argument {number}"
                    _assert_at_least(argument, axis, least, name)


def _least(size: torch.SymInt) -> int:
    return int(size.node.shape_env.bound_sympy(size.node.expr).lower)


def _assert_at_least(tensor: Any, axis: int, least: int, name: str) -> None:
    index = ir.IndexType.get()

    def constant(number: int) -> Any:
        value = ir.IntegerAttr.get(index, number)
        return _create("arith.constant", [], [index], value=value).result

    size = _create("tensor.dim", [tensor, constant(axis)], [index]).result
    is_enough = _create(
        "arith.cmpi",
        [size, constant(least)],
        [ir.IntegerType.get_signless(1)],
        predicate=ir.Attribute.parse("5 : i64"),  # This is `sge`.
    ).result
    message = ir.StringAttr.get(f"{name} is under its minimum of {least}")
    _create("cf.assert", [is_enough], [], msg=message)


def _bind_own_tensors(module: Any, main: Any, traced: _Traced) -> None:
    """Replace the arguments and the results that stand for the model's tensors."""
    block, symbols = main.body.blocks[0], ir.SymbolTable(module.operation)
    old_return = block.operations[len(block.operations) - 1]
    values, count = list(old_return.operands), len(traced.results)
    new_values = dict(zip(traced.state, values[count:], strict=True))
    arguments = dict(zip(traced.arguments, block.arguments, strict=True))
    with ir.InsertionPoint(old_return):
        end = ir.InsertionPoint(_create("func.return", values[:count], []))
    old_return.erase()
    start = ir.InsertionPoint.at_block_begin(block)
    loaded: dict[Node, Any] = {}
    for node, (name, tensor) in traced.own.items():
        type_ = arguments[node].type
        if node in new_values:
            with ir.InsertionPoint(main):
                symbol = {"global": _add_global(symbols, name, tensor, type_)}
            with start:
                loaded[node] = _create("ml_program.global_load", [], [type_], **symbol)
            with end:
                _create("ml_program.global_store", [new_values[node]], [], **symbol)
        elif list(arguments[node].uses) or arguments[node] in values:
            value = _literal(name, tensor, type_)
            with start:
                loaded[node] = _create("arith.constant", [], [type_], value=value)
    for node, op in loaded.items():
        arguments[node].replace_all_uses_with(op.result)
    for number in reversed(range(len(traced.arguments))):
        if traced.arguments[number] in traced.own:
            block.erase_argument(number)
    inputs, outputs = list(block.arguments.types), main.type.results[:count]
    function_type = ir.FunctionType.get(inputs, outputs)
    main.attributes["function_type"] = ir.TypeAttr.get(function_type)


def _add_global(symbols: Any, name: str, tensor: torch.Tensor, type_: Any) -> Any:
    """Add a mutable global that starts as the tensor, and return a reference to it."""
    made = _create(
        "ml_program.global",
        [],
        [],
        sym_name=ir.StringAttr.get(name),
        sym_visibility=ir.StringAttr.get("private"),
        is_mutable=ir.UnitAttr.get(),
        type=ir.TypeAttr.get(type_),
        value=_literal(name, tensor, type_),
    )
    # The table renames the global if its name is taken.
    return ir.FlatSymbolRefAttr.get(symbols.insert(made).value)


def _literal(name: str, tensor: torch.Tensor, type_: Any) -> Any:
    array = np.ascontiguousarray(as_array(tensor))
    data = array.reshape(-1).view(np.uint8)
    element, is_boolean = data[: array.itemsize], array.dtype == np.bool_
    if not data.size:
        return ir.Attribute.parse(f"dense<> : {type_}")
    # A splat can be folded, and an empty cache then takes no room in the text.
    if (data.reshape(-1, array.itemsize) == element).all():
        text = f'"0x{element.tobytes().hex()}"'
        if is_boolean:
            text = "true" if element[0] else "false"
        return ir.Attribute.parse(f"dense<{text}> : {type_}")
    identifier = re.sub(r"[^\w.]", "_", f"self.{name}", flags=re.ASCII)
    return ir.DenseResourceElementsAttr.get_from_buffer(
        data, identifier, type_, alignment=array.itemsize
    )


def _mark_signature(main: Any, traced: _Traced) -> None:
    """Record what linalg's types leave out: signs, bounds, and inputs that change."""
    arguments = list(map(_sign_of, traced.inputs, main.type.inputs))
    for node, marks in zip(traced.inputs, arguments, strict=True):
        if any(bounds := bounds_of(node.meta["val"])):
            marks[BOUND] = ir.DenseI64ArrayAttr.get([each or -1 for each in bounds])
        if node in traced.aliases:
            marks[DONATED_TO] = ir.Attribute.parse(f"{traced.aliases[node]} : i32")
    results = list(map(_sign_of, traced.results, main.type.results))
    main.attributes["arg_attrs"] = _dictionaries(arguments)
    main.attributes["res_attrs"] = _dictionaries(results)


def _sign_of(node: Any, type_: Any) -> dict[str, Any]:
    """Mark an unsigned tensor as IREE does, since `jit` and `compile` read that."""
    if not isinstance(node, Node):
        return {}
    if not isinstance(value := node.meta["val"], torch.Tensor):
        return {}
    if value.dtype.is_signed or value.dtype is torch.bool:
        return {}
    element = ir.IntegerType.get_unsigned(8 * value.dtype.itemsize)
    unsigned = ir.RankedTensorType.get(type_.shape, element)
    return {IREE_ENCODING: ir.TypeAttr.get(unsigned)}


def _dictionaries(rows: Sequence[Mapping[str, Any]]) -> Any:
    return ir.ArrayAttr.get([ir.DictAttr.get(row) for row in rows])


def _create(op: str, operands: list[Any], types: list[Any], /, **given: Any) -> Any:
    return ir.Operation.create(op, results=types, operands=operands, attributes=given)
