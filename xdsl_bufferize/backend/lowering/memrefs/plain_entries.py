"""
Makes the entry through which C calls a lowered function with plain pointers.

A lowered function takes two pointers for each memref. The entry takes one, and passes
it twice:

    func.func @model_f(%p, %size) {
      func.call @f(%p, %p, %size)
    }
"""

from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, FunctionType, UnitAttr
from xdsl.ir import Block, Region, SSAValue

from xdsl_bufferize.backend.core import runtime
from xdsl_bufferize.backend.core.scalar_builder import ScalarBuilder
from xdsl_bufferize.backend.lowering.memrefs.descriptors import Layout
from xdsl_bufferize.backend.lowering.memrefs.pointers import POINTER
from xdsl_bufferize.ir.build.folding_builder import INDEX
from xdsl_bufferize.value_types.shaped import is_buffer


def plain_entry(
    lowered: func.FuncOp, signature: FunctionType, name: str
) -> func.FuncOp:
    """Return the entry for a function that had this signature before it was lowered."""
    body, operands = Block(), list[SSAValue]()
    for type_ in signature.inputs:
        if is_buffer(type_):
            operands += [body.insert_arg(POINTER, len(body.args))] * 2
            for _ in Layout.of(lowered, type_).carried:
                operands.append(body.insert_arg(INDEX, len(body.args)))
        else:
            operands.append(body.insert_arg(type_, len(body.args)))
    builder, outputs = ScalarBuilder.at_end(body, lowered), signature.outputs.data
    call = builder.insert(func.CallOp(lowered.sym_name.data, operands, outputs))
    builder.insert(func.ReturnOp(*call.results))
    entry = func.FuncOp(name, (body.arg_types, outputs), Region(body))
    entry.location = lowered.location
    entry.attributes[runtime.C_NAME] = UnitAttr()
    # The header declares a signless integer as signed, so C expects it to be extended
    # with its sign. Other integers say themselves how they are extended.
    entry.res_attrs = ArrayAttr(
        DictionaryAttr({} if known else {"llvm.signext": UnitAttr()})
        for known in runtime.extensions(outputs, None)
    )
    return entry
