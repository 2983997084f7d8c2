"""Writes a plan onto the IR, in the attributes that MLIR uses for its own."""

from collections import defaultdict
from io import StringIO

from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    IntegerAttr,
    ModuleOp,
    StringAttr,
    UnitAttr,
    i64,
)
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, BlockArgument, OpResult, SSAValue
from xdsl.printer import Printer

from xdsl_bufferize.decide.answers import buffers_of, decision_at
from xdsl_bufferize.decide.buffers import AbstractBuffer
from xdsl_bufferize.decide.decisions import Action
from xdsl_bufferize.decide.plan import ModulePlan
from xdsl_bufferize.decide.state import State
from xdsl_bufferize.decide.summary import Summary
from xdsl_bufferize.ir.calls import returns_of
from xdsl_bufferize.ir.queries import Operand, defining_op, tensor_operands
from xdsl_bufferize.value_types.shaped import is_tensor

_ACCESS = {
    (False, False): "none",
    (True, False): "read",
    (False, True): "write",
    (True, True): "read-write",
}


def mark_decisions(plan: ModulePlan) -> None:
    """Marks each tensor operand as in place or not, and each function's summary."""
    for state in plan.states.values():
        for node in state.facts.program.nodes:
            if not (tensors := tensor_operands(node.op)):
                continue
            verdicts = ["none"] * len(node.op.operands)
            for index in tensors:
                action = decision_at(state, Operand(node.op, index)).action
                verdicts[index] = "true" if action is Action.IN_PLACE else "false"
            node.op.attributes["__inplace_operands_attr__"] = ArrayAttr(
                map(StringAttr, verdicts)
            )
    if plan.settings.bufferize_function_boundaries:
        for function, summary in plan.summaries.items():
            _mark_summary(function, summary)


def _mark_summary(function: FuncOp, summary: Summary) -> None:
    """Marks how a function accesses its arguments, and which of them it returns."""
    inputs = function.function_type.inputs.data
    if not any(map(is_tensor, inputs)):
        return
    old = function.arg_attrs or [DictionaryAttr({})] * len(inputs)
    entries = [dict(each.data) for each in old]
    for index in (i for i, type_ in enumerate(inputs) if is_tensor(type_)):
        access = _ACCESS[index in summary.reads, index in summary.writes]
        entries[index]["bufferization.access"] = StringAttr(access)
    function.arg_attrs = ArrayAttr(map(DictionaryAttr, entries))
    same = {
        i: min(outcome.arguments) for i, outcome in summary.outcomes if outcome.exact
    }
    for op in returns_of(function) if same else ():
        numbers = (IntegerAttr(same.get(i, -1), i64) for i in range(len(op.operands)))
        op.attributes["__equivalent_func_args__"] = ArrayAttr(numbers)


def mark_conflicts(plan: ModulePlan) -> None:
    """Marks the definition, the write and the read of each conflict with one number."""
    causes = (cause for state in plan.states.values() for cause in state.causes())
    complete = [(c.write, c.value, c.read) for c in causes if c.write and c.value]
    for count, (write, value, read) in enumerate(complete):
        owner = defining_op(value)
        assert owner is not None
        assert isinstance(value, OpResult | BlockArgument)
        which = f"{'result' if isinstance(value, OpResult) else 'bbArg'} {value.index}"
        if read is None:
            owner.attributes[f"W_{count}[NOT-WRITABLE: {which}]"] = UnitAttr()
            continue
        direct = [i for i, operand in enumerate(read.operands) if operand is value]
        number = (direct or tensor_operands(read) or [0])[0]
        owner.attributes[f"C_{count}[DEF: {which}]"] = UnitAttr()
        write.op.attributes[f"C_{count}[CONFL-WRITE: {write.number}]"] = UnitAttr()
        read.attributes[f"C_{count}[READ: {number}]"] = UnitAttr()


class _NamingPrinter(Printer):
    """Keeps the name that each value is printed under."""

    names: dict[SSAValue, str]

    def print_ssa_value(self, value: SSAValue) -> str:
        name = super().print_ssa_value(value)
        self.names.setdefault(value, f"%{name}")
        return name


def printed_names(module: ModuleOp) -> dict[SSAValue, str]:
    """Maps each value to the name that it has when the module is printed."""
    printer = _NamingPrinter(stream=StringIO())
    printer.names = {}
    printer.print_op(module)
    return printer.names


def mark_alias_sets(plan: ModulePlan, names: dict[SSAValue, str]) -> None:
    """Marks each tensor with the names of all tensors that may share its buffer."""
    for state in plan.states.values():
        _mark_alias_sets(state, names)


def _mark_alias_sets(state: State, names: dict[SSAValue, str]) -> None:
    program = state.facts.program
    tensors = [value for value in program.position if is_tensor(value.type)]
    sharing: dict[AbstractBuffer, list[SSAValue]] = defaultdict(list)
    for tensor in tensors:
        for buffer in buffers_of(state, tensor):
            sharing[buffer].append(tensor)

    def sets(values: tuple[SSAValue, ...]) -> ArrayAttr[Attribute]:
        return ArrayAttr(
            ArrayAttr(
                StringAttr(names.get(other, "%"))
                for other in dict.fromkeys(
                    v for b in buffers_of(state, value) for v in sharing[b]
                )
            )
            for value in values
            if is_tensor(value.type)
        )

    for op in (program.unit, *(node.op for node in program.nodes)):
        if results := sets(tuple(op.results)):
            op.attributes["__opresult_alias_set_attr__"] = results
        regions = [
            [sets(block.args) for block in region.blocks] for region in op.regions
        ]
        if any(map(any, regions)):
            op.attributes["__bbarg_alias_set_attr__"] = ArrayAttr(
                map(ArrayAttr, regions)
            )
