"""Memrefs that are reached without their names: through memory, calls and addresses."""

from dataclasses import replace

from . import memrefs, tensors
from .buffers import to_buffer, to_tensor
from .builder import Builder
from .hazards import unshared
from .printing import observe
from .values import Buffer, Var, listed, typed_list

SHAPES = [(4,), (2, 2)]


def call_new(b, operands, write, public=False, indirect=False):
    """Call a new function, which returns what `write(builder, *arguments)` does."""
    inner, name = Builder(b.program), b.fresh("g")
    arguments = inner.variables((var.type for var in operands), "%a")
    values = write(inner, *arguments) or []
    inner.line(f"func.return {typed_list(values) if values else ''}")
    parameters, types = (listed(v.type for v in group) for group in (operands, values))
    b.program.symbols[name] = inner.finish(
        f"func.func {'private ' * (not public)}@{name}"
        f"({listed(var.typed for var in arguments)}) -> ({types})"
        + " attributes {no_inline}"
        * b.one_in(2)
    )
    signature, call = f"({parameters}) -> ({types})", f"func.call @{name}"
    if indirect:
        call = f"func.call_indirect {b.op(f'func.constant @{name} : {signature}')}"
    results = b.variables(var.type for var in values)
    head = f"{listed(var.name for var in results)} = " * bool(results)
    b.line(f"{head}{call}({listed(operands)}) : {signature}")
    return results


def _either(b, operands, write):
    """`write`, here or in a callee."""
    if b.has("calls") and b.one_in(2):
        call_new(b, operands, write, indirect=not operands and b.one_in(2))
    else:
        write(b, *operands)


def _touch(b, buffer):
    (memrefs.fill if buffer.type.writable else observe)(b, buffer)


# Each of these lets a memref escape, and returns a function that later reaches it:
# to write it if it may be written, and else to print it.


def _in_box(b, buffer):
    type = replace(b.static(()), element=str(buffer.type)).memref()
    passed = [Buffer(b.op(f"memref.alloca() : {type}"), type)] if b.below(3) else []
    name = b.fresh("box")
    if not passed:
        definition = f'memref.global "private" @{name} : {type} = uninitialized'
        b.program.symbols[name] = definition

    def box(b, given):
        return given[0] if given else b.op(f"memref.get_global @{name} : {type}")

    def put(b, buffer, *given):
        b.line(f"memref.store {buffer}, {box(b, given)}[] : {type}")

    def use(b, *given):
        _touch(b, Buffer(b.op(f"memref.load {box(b, given)}[] : {type}"), buffer.type))

    _either(b, [buffer, *passed], put)
    return lambda: _either(b, passed, use)


def _by_address(b, buffer):
    text = f"memref.extract_aligned_pointer_as_index {buffer.typed} -> index"
    if b.one_in(2):
        address = b.op(text)
    else:
        address = b.op("scf.execute_region -> index {")
        with b.nested():
            inside = memrefs.duplicate(b, buffer) if b.one_in(2) else buffer
            b.line(f"scf.yield {b.op(text.replace(buffer.name, inside.name))} : index")

    def reach():
        bits = b.op(f"arith.index_cast {address} : index to i64")
        pointer = b.op(f"llvm.inttoptr {bits} : i64 to !llvm.ptr")
        if buffer.type.writable:
            b.line(f"llvm.store {b.scalar()}, {pointer} : {b.element}, !llvm.ptr")
        value = b.op(f"llvm.load {pointer} : !llvm.ptr -> {b.element}")
        b.line(f"vector.print {value} : {b.element}")

    return reach


def _returned(b, buffer, indirect=False):
    def alias(inner, argument):
        return [memrefs.subview(inner, argument) if b.one_in(2) else argument]

    (result,) = call_new(b, [buffer], alias, b.one_in(2), indirect)
    return lambda: _touch(b, result)


def _returned_indirectly(b, buffer):
    return _returned(b, buffer, indirect=True)


def _escaping(escape):
    """A statement that changes a tensor or its memref, and then shows the other."""

    def statement(b):
        if b.scope.silent:
            return
        shape = b.pick(SHAPES)
        if b.one_in(2):
            tensor = unshared(b, shape)
            lent = to_buffer(b, tensor, writable=False)
            reach = escape(b, memrefs.duplicate(b, lent) if lent.type.layout else lent)
            tensor = tensors.update(b, tensor)
            reach()
        else:
            buffer = memrefs.new(b, b.static(shape).memref())
            tensor = to_tensor(b, buffer) if b.one_in(2) else None
            reach = escape(b, buffer)
            tensor = tensor or to_tensor(b, buffer)
            reach()
            observe(b, buffer)
        observe(b, tensor)

    return statement


stored_memref = _escaping(_in_box)
raw_address = _escaping(_by_address)
returned_alias = _escaping(_returned)
indirect_call = _escaping(_returned_indirectly)


def returned_global(b):
    if b.scope.silent:
        return
    shape = b.pick(SHAPES)
    whole = memrefs.global_memref(b, shape)

    def accessor(inner):
        return [
            Buffer(
                inner.op(f"memref.get_global @{whole.base} : {whole.type}"), whole.type
            )
        ]

    (result,) = call_new(b, [], accessor, public=b.one_in(2))
    _touch(b, result)
    observe(b, whole)


def returned_as_tensor(b):
    """A callee makes a tensor of its stack, or of the memref that it is given."""
    if b.scope.silent:
        return
    tensor, kind = unshared(b, b.pick(SHAPES)), b.below(3)
    buffer = to_buffer(b, tensor, writable=kind == 2)

    def convert(inner, argument):
        if kind == 1:
            argument = memrefs.new(inner, tensor.type.memref(), "alloca")
        return [to_tensor(inner, argument, " restrict" * (kind < 2))]

    (result,) = call_new(b, [buffer], convert)
    _touch(b, buffer)
    observe(b, tensors.update(b, tensor))
    observe(b, b.keep(result))


def external_call(b):
    """The function may write its argument, if it says so, and may return it."""
    if b.scope.silent:
        return
    operand, name = b.of(b.static(b.pick(SHAPES))), b.fresh("external")
    type, access = operand.type, b.pick(["", "read", "read-write"])
    mark = f' {{bufferization.access = "{access}"}}' * bool(access)
    b.program.symbols[name] = f"func.func private @{name}({type}{mark}) -> {type}"
    result = b.op(f"func.call @{name}({operand}) : ({type}) -> {type}")
    observe(b, b.keep(Var(result, type)))
