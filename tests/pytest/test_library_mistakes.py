"""What the authors of other compilers get wrong, or must be able to do."""

import pytest
from outcomes import BOUNDARIES, executed, function, parse, transform
from xdsl.dialects import memref
from xdsl.dialects.builtin import IntegerAttr, MemRefType
from xdsl.irdl import IRDLOperation, irdl_op_definition, var_operand_def, var_result_def

from xdsl_bufferize import (
    Allocator,
    BufferizationError,
    Model,
    OptionError,
    Plan,
    apply_passes,
    bufferize,
    check,
    explain,
    register_model,
)
from xdsl_bufferize.checker import Reference
from xdsl_bufferize.effects import Read, Write
from xdsl_bufferize.interpreter import semantics
from xdsl_bufferize.transforms.one_shot_bufferize import OneShotBufferizePass

BOTH = function("%t: $D", "i32", """
  %u = tensor.insert %k into %t[%c0] : $D
  %sum = linalg.add ins(%t, %u : $D, $D) outs(%u : $D) -> $D
  %x = tensor.extract %sum[%c0] : $D
  return %x : i32""")  # fmt: skip


def in_space_1(op):
    old = op.memref.type
    type_ = MemRefType(old.element_type, old.shape, old.layout, IntegerAttr(1, 64))
    return memref.AllocOp(op.dynamic_sizes, [], type_)


def allocating(make):
    return type("Mine", (Allocator,), {"allocate": staticmethod(make)})()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda op: [in_space_1(op)], "gives memref<.*> in place of memref<\\?xi32>"),
        (lambda op: [], "gives nothing in place of"),
        (lambda op: [op], "must give a list of new ops"),
        (lambda op: op.clone(), "must give a list of new ops"),
    ],
)
def test_an_allocators_mistake_is_refused(make, message):
    module = parse(BOTH)
    with pytest.raises(BufferizationError, match=rf"^test.mlir:\d+:\d+: .*{message}"):
        bufferize(module, allocator=allocating(make))
    assert str(module) == str(parse(BOTH))


def test_an_allocator_may_use_another_memory_space():
    def make(op):
        new = in_space_1(op)
        return [new, memref.MemorySpaceCastOp(new.memref, op.memref.type)]

    bufferize(module := parse(BOTH), allocator=allocating(make))
    assert "memory_space_cast" in str(module)
    assert Reference(parse(BOTH)).compare(module, freed=True)


@irdl_op_definition
class PoolOp(IRDLOperation):
    name = "mistakes.pool"
    given = var_operand_def()
    made = var_result_def()


@semantics(PoolOp)
def pool(machine, op, operands):
    if op.results:
        return [machine.allocate(op, op.results[0].type, operands)]
    machine.free(op, operands[0])
    return []


@pytest.mark.parametrize("frees", [True, False])
def test_an_allocators_own_ops_can_be_checked(frees):
    class Pool(Allocator):
        def allocate(self, op):
            return [PoolOp(operands=[op.dynamic_sizes], result_types=[op.result_types])]

        def deallocate(self, op):
            return [PoolOp(operands=[op.operands], result_types=[[]])] * frees

    bufferize(module := parse(BOTH), allocator=Pool())
    report = Reference(parse(BOTH)).compare(module, freed=True)
    assert bool(report) == frees
    assert ("leak" in str(report)) != frees


class Overwrite(Model):
    def effects(self, op):
        return [Read(0), Write(1, op.results[0])]


def looping(name, bound="%n"):
    register_model(name, Overwrite())
    return function("%t: $T, %u: $T", "$T", f"""
      %r = scf.for %j = %c0 to {bound} step %c1 iter_args(%a = %t) -> $T {{
        %b = "{name}"(%a, %u) : ($T, $T) -> $T
        scf.yield %b : $T
      }}
      return %r : $T""")  # fmt: skip


def test_semantics_that_always_raise_are_blamed():
    semantics("mistakes.raises")(lambda machine, op, operands: operands[0].read((4,)))
    report = check(looping("mistakes.raises"))
    assert report.failure.blame == "model"
    assert "IndexError" in report.failure.message


def test_a_model_that_no_run_reaches_is_listed():
    semantics("mistakes.unreached")(lambda machine, op, operands: operands[:1])
    assert "reached the op" in str(check(looping("mistakes.unreached", "%c0")))


def test_the_passes_are_not_blamed_for_a_model_without_semantics():
    report = check(looping("mistakes.silent", "%c2"))
    assert not report
    assert report.failure is None
    assert "no semantics for mistakes.silent" in str(report)


def test_a_failure_gives_the_scalar_arguments():
    text = function("", "index", "return %n : index")
    report = Reference(parse(text)).compare(
        parse(text.replace("return %n", "return %c3"))
    )
    assert "note: in a run with %n = " in report.failure.message


def test_a_pipeline_may_be_a_list_of_passes():
    passes = [OneShotBufferizePass(bufferize_function_boundaries=True)]
    apply_passes(module := parse(BOTH), passes)
    assert str(module) == str(transform(BOTH, BOUNDARIES))
    assert explain(BOTH, passes).findings == explain(BOTH, BOUNDARIES).findings


def test_wrong_arguments_are_named():
    with pytest.raises(OptionError, match="not 'identity'"):
        OneShotBufferizePass(function_boundary_type_conversion="identity")
    with pytest.raises(TypeError, match="expected a ModuleOp, not str"):
        Plan(BOTH)


@pytest.mark.parametrize("pipeline", [BOUNDARIES, "bufferize"])
def test_an_unranked_cast_is_copied_for_a_callee_that_may_write(pipeline):
    text = "func.func private @show(tensor<*xi32>)\n" + function("", "i32", """
      %t = arith.constant dense<[1, 2, 3, 4]> : $T
      %any = tensor.cast %t : $T to tensor<*xi32>
      $FOR {
        func.call @show(%any) : (tensor<*xi32>) -> ()
      }
      %x = tensor.extract %t[%c1] : $T
      return %x : i32""")  # fmt: skip
    assert executed(text, pipeline).cost() == (1, 1)
