"""What the scalar builder folds, and what it inserts."""

import pytest
from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import ModuleOp, i8
from xdsl.ir import Block

from xdsl_bufferize.backend.core.scalar_builder import ScalarBuilder


@pytest.fixture
def block():
    return Block(arg_types=[i8])


@pytest.fixture
def builder(block):
    return ScalarBuilder.at_end(block, ModuleOp([]))


def test_arithmetic_on_known_numbers_inserts_nothing(builder, block):
    assert builder.ceil_div(7, 2) == 4
    assert builder.minimum(3, builder.subtract(2, 4)) == -2
    assert builder.row_major([2, 3, 4]) == [12, 4, 1]
    assert builder.compare("ult", 3, 4) is True
    assert block.is_empty


def test_a_negative_number_is_not_folded_as_unsigned(builder):
    assert isinstance(builder.compare("ult", -1, 4).owner, arith.CmpiOp)


def test_a_number_takes_the_type_of_the_value_beside_it(builder, block):
    flag = builder.compare("slt", block.args[0], 5)
    assert flag.owner.rhs.type == i8
    assert builder.select(flag, 0, block.args[0]).type == i8


def test_only_an_unknown_flag_makes_a_branch(builder, block):
    (x,) = block.args
    assert builder.if_else(False, pytest.fail, lambda: [x]) == [x]
    assert block.is_empty
    flag = builder.compare("eq", x, 0)
    (result,) = builder.if_else(flag, lambda: [builder.constant(1, i8)], lambda: [x])
    assert isinstance(result.owner, scf.IfOp)
    assert result.owner.false_region.block.last_op.operands[0] is x
    result.owner.verify()
