"""Layouts, casts and sizes of memref types."""

import numpy as np
import pytest
from xdsl.dialects.builtin import MemRefType, TensorType, f32
from xdsl.parser import Parser

from xdsl_bufferize import new_context
from xdsl_bufferize.value_types.element_sizes import static_bytes
from xdsl_bufferize.value_types.shaped import (
    can_cast,
    common_type,
    strides_and_offset,
    subview_type,
)
from xdsl_bufferize.value_types.slices import Slice


def memref(text):
    return Parser(new_context(), f"memref<{text}>").parse_type()


def test_a_subview_has_the_layout_of_numpys_slice():
    view = np.arange(6 * 8 * 10).reshape(6, 8, 10)[1:5:2, 3, 2:9:3]
    part = Slice([1, 3, 2], [2, 1, 3], [2, 1, 3])
    type_ = subview_type(MemRefType(f32, [6, 8, 10]), part, TensorType(f32, view.shape))
    strides = tuple(stride // view.itemsize for stride in view.strides)
    assert strides_and_offset(type_) == (strides, view[0, 0])


@pytest.mark.parametrize(
    ("expression", "layout"),
    [("i * 4 + j + 2", ((4, 1), 2)), ("i floordiv 2 + j", None)],
)
def test_a_linear_map_has_strides(expression, layout):
    type_ = memref(f"4x4xf32, affine_map<(i, j) -> ({expression})>")
    assert strides_and_offset(type_) == layout


def test_a_cast_may_forget_an_offset_but_not_claim_one():
    plain, shifted = memref("4xf32"), memref("4xf32, strided<[1], offset: 2>")
    either = common_type(plain, shifted)
    assert either == memref("4xf32, strided<[1], offset: ?>")
    for specific in (plain, shifted):
        assert can_cast(specific, either)
        assert not can_cast(either, specific)


@pytest.mark.parametrize(
    ("text", "size"),
    [("3xi1", 3), ("3xi24", 12), ("2xcomplex<f32>", 16), ("?xf32", None)],
)
def test_bytes(text, size):
    assert static_bytes(memref(text)) == size
