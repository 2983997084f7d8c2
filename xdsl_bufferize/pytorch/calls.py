"""Lowers a graph with repeated layers to a `@main` that calls a function for each."""

# pyright: basic, reportMissingImports=false

from collections import Counter
from collections.abc import Sequence

from torch.fx import Graph, Node
from xdsl.dialects import func, tensor
from xdsl.dialects.builtin import ModuleOp, StringAttr, UnitAttr
from xdsl.ir import Attribute, Block, Region, SSAValue

from xdsl_bufferize.compat.context import new_context
from xdsl_bufferize.ir.read.inputs import module_of
from xdsl_bufferize.pytorch.lowering import lower_functions
from xdsl_bufferize.pytorch.repeats import Piece


def as_calls(graph: Graph, pieces: Sequence[Piece]) -> ModuleOp:
    """Return a module whose `@main` computes the graph by calling its pieces."""
    counts = Counter(piece.function for piece in pieces)
    names = {function: f"piece{number}" for number, function in enumerate(counts)}
    arguments = graph.find_nodes(op="placeholder")
    # An empty function lets torch-mlir choose the types of the arguments.
    empty = Graph()
    for node in arguments:
        empty.node_copy(node)
    empty.output(())
    graphs = {"main": empty} | {name: function for function, name in names.items()}
    module = module_of(lower_functions(graphs), new_context())
    functions = {op.sym_name.data: op for op in module.ops if type(op) is func.FuncOp}
    for function, name in names.items():
        functions[name].sym_visibility = StringAttr("private")
        if counts[function] > 1:
            functions[name].attributes["no_inline"] = UnitAttr()

    main = functions["main"]
    body = Block(arg_types=main.function_type.inputs)
    values = dict[Node, SSAValue](zip(arguments, body.args, strict=True))

    def passed(node: Node, type_: Attribute) -> SSAValue:
        """torch-mlir may know a size in one function that is open in another."""
        if values[node].type == type_:
            return values[node]
        body.add_op(cast := tensor.CastOp(values[node], type_))  # pyright: ignore[reportArgumentType]
        return cast.dest

    for piece in pieces:
        name = names[piece.function]
        types = functions[name].function_type
        operands = list(map(passed, piece.inputs, types.inputs))
        body.add_op(call := func.CallOp(name, operands, types.outputs.data))
        values.update(zip(piece.outputs, call.results, strict=True))
    returned: Sequence[Node] = graph.output_node().args[0]  # pyright: ignore[reportAssignmentType]
    results = [values[node] for node in returned]
    body.add_op(func.ReturnOp(*results))
    signature = main.function_type.inputs.data, [each.type for each in results]
    module.body.block.erase_op(main)
    module.body.block.add_op(func.FuncOp("main", signature, Region(body)))
    return module
