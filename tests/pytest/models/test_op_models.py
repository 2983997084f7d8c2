"""Each op that needs more than a change of types, with its output executed."""

import subprocess

import pytest
from outcomes import BOUNDARIES, executed, function, transform

from xdsl_bufferize import BufferizationError

Q = "tensor<?x?xi32>"
# Each: the arguments, the type of %r, and how %r is made.
OPS = {
    "cast via unranked": ("%t: $T", "$D", """
        %u = tensor.cast %t : $T to tensor<*xi32>
        %rank = tensor.rank %u : tensor<*xi32>
        %size = tensor.dim %u, %c0 : tensor<*xi32>
        vector.print %rank : index
        vector.print %size : index
        %r = tensor.cast %u : tensor<*xi32> to $D"""),
    "from_elements": ("%x: i32", "tensor<2x2xi32>", "%r = tensor.from_elements %x, %k, %k, %x : tensor<2x2xi32>"),
    "splat": ("", "$D", "%r = tensor.splat %k[%n] : $D"),
    "generate": ("%t: $T", "tensor<?x4xi32>", """
        %r = tensor.generate %n {
        ^bb0(%i: index, %j: index):
          %x = tensor.extract %t[%j] : $T
          %y = arith.index_cast %i : index to i32
          %z = arith.addi %x, %y : i32
          tensor.yield %z : i32
        } : tensor<?x4xi32>"""),
    "uniform pad": (f"%t: {Q}", Q, f"""
        %r = tensor.pad %t low[%n, 1] high[0, %n] {{
        ^bb0(%i: index, %j: index):
          tensor.yield %k : i32
        }} : {Q} to {Q}"""),
    "wrapping pad": ("%t: $T", "tensor<6xi32>", """
        %r = tensor.pad %t low[0] high[2] {
        ^bb0(%i: index):
          %c4 = arith.constant 4 : index
          %j = arith.subi %i, %c4 : index
          %x = tensor.extract %t[%j] : $T
          tensor.yield %x : i32
        } : $T to tensor<6xi32>"""),
    "concat": (f"%t: {Q}, %u: {Q}", Q, f"%r = tensor.concat dim(1) %t, %u, %t : ({Q}, {Q}, {Q}) -> {Q}"),
    "concat of mixed types": ("%t: tensor<?x2xi32>, %u: tensor<4x2xi32>", Q, f"%r = tensor.concat dim(0) %t, %u : (tensor<?x2xi32>, tensor<4x2xi32>) -> {Q}"),
    "reshape of a view": ("%t: $M", "$T", """
        %s = tensor.extract_slice %t[1, 1] [2, 2] [1, 1] : $M to tensor<2x2xi32>
        %shape = arith.constant dense<4> : tensor<1xi32>
        %r = tensor.reshape %s(%shape) : (tensor<2x2xi32>, tensor<1xi32>) -> $T"""),
    "collapse of a column": ("%t: $M", "$T", """
        %s = tensor.extract_slice %t[0, 2] [4, 1] [1, 1] : $M to tensor<4x1xi32>
        %r = tensor.collapse_shape %s [[0, 1]] : tensor<4x1xi32> into $T"""),
    "expand of a strided view": ("%t: $M", "tensor<2x2xi32>", """
        %s = tensor.extract_slice %t[0, 2] [4, 1] [1, 1] : $M to $T
        %r = tensor.expand_shape %s [[0, 1]] output_shape [2, 2] : $T into tensor<2x2xi32>"""),
    "index_cast": ("%t: $D", "tensor<?xindex>", "%r = arith.index_cast %t : $D to tensor<?xindex>"),
    "bitcast": ("%t: tensor<4xf32>", "$T", "%r = tensor.bitcast %t : tensor<4xf32> to $T"),
    "gather": ("%t: $M", "tensor<2x4xi32>", """
        %at = arith.constant dense<[[3], [1]]> : tensor<2x1xindex>
        %r = tensor.gather %t[%at] gather_dims([1]) : ($M, tensor<2x1xindex>) -> tensor<2x4xi32>"""),
    "scatter": ("%t: $M, %u: tensor<2x1x4xi32>", "$M", """
        %at = arith.constant dense<[[3], [1]]> : tensor<2x1xi32>
        %r = tensor.scatter %u into %t[%at] scatter_dims([0]) unique : (tensor<2x1x4xi32>, $M, tensor<2x1xi32>) -> $M"""),
    "pack": ("%t: tensor<3x5xi32>, %d: tensor<3x3x2xi32>", "tensor<3x3x2xi32>", """
        %r = linalg.pack %t padding_value(%k : i32) outer_dims_perm = [1, 0] inner_dims_pos = [1] inner_tiles = [2] into %d : tensor<3x5xi32> -> tensor<3x3x2xi32>"""),
    "unpack": ("%t: tensor<3x4x2xi32>, %d: tensor<4x5xi32>", "tensor<4x5xi32>", """
        %r = linalg.unpack %t outer_dims_perm = [1, 0] inner_dims_pos = [1] inner_tiles = [2] into %d : tensor<3x4x2xi32> -> tensor<4x5xi32>"""),
    "softmax over its input": ("%t: tensor<2x3xf32>", "tensor<2x3xf32>", """
        %r = linalg.softmax dimension(1) ins(%t : tensor<2x3xf32>) outs(%t : tensor<2x3xf32>) -> tensor<2x3xf32>"""),
    "map": ("%t: $T, %u: $T", "$T", "%r = linalg.map { arith.subi } ins(%t, %u : $T, $T) outs(%u : $T)"),
    "reduce": ("%t: $M, %u: $T", "$T", "%r = linalg.reduce { arith.addi } ins(%t : $M) outs(%u : $T) dimensions = [0]"),
    "broadcast of its own row": ("%t: $M", "$M", """
        %row = tensor.extract_slice %t[1, 0] [1, 4] [1, 1] : $M to $T
        %r = linalg.broadcast ins(%row : $T) outs(%t : $M) dimensions = [1]"""),
    "matmul into its input": ("%t: $M", "$M", "%r = linalg.matmul ins(%t, %t : $M, $M) outs(%t : $M) -> $M"),
    "convolution": ("%t: $T, %w: $H, %o: tensor<3xi32>", "tensor<3xi32>", "%r = linalg.conv_1d ins(%t, %w : $T, $H) outs(%o : tensor<3xi32>) -> tensor<3xi32>"),
    "a write of the diagonal": ("%t: $T, %m: $M $RO", "$M", """
        %r = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i, i)>], iterator_types = ["parallel"]} ins(%t : $T) outs(%m : $M) {
        ^bb0(%x: i32, %old: i32):
          linalg.yield %x : i32
        } -> $M"""),
    "masked write": ("%t: $T $RO, %v: vector<4xi32>", "$T", """
        %mask = vector.create_mask %n : vector<4xi1>
        %r = vector.mask %mask { vector.transfer_write %v, %t[%c0] : vector<4xi32>, $T } : vector<4xi1> -> $T"""),
    "masked read": ("%t: $T", "$T", """
        %mask = vector.create_mask %n : vector<4xi1>
        %v = vector.mask %mask { vector.transfer_read %t[%c0], %k : $T, vector<4xi32> } : vector<4xi1> -> vector<4xi32>
        %r = vector.transfer_write %v, %t[%c0] : vector<4xi32>, $T"""),
    "vector gather and scatter": ("%t: $T $RO", "$T", """
        %mask = vector.create_mask %n : vector<2xi1>
        %at = arith.constant dense<[3, 0]> : vector<2xi32>
        %v = vector.gather %t[%c0][%at], %mask, %at : $T, vector<2xi32>, vector<2xi1>, vector<2xi32> into vector<2xi32>
        %to = arith.constant dense<[1, 2]> : vector<2xi32>
        %r = vector.scatter %t[%c0][%to], %mask, %v : $T, vector<2xi32>, vector<2xi1>, vector<2xi32> -> $T"""),
    "cf.switch": ("%t: $T, %u: $T", "$T", """
        %flag = arith.index_cast %n : index to i32
        cf.switch %flag : i32, [default: ^join(%t : $T), 1: ^join(%u : $T), 2: ^other(%u, %t : $T, $T)]
      ^other(%p: $T, %q: $T):
        %sum = linalg.add ins(%p, %q : $T, $T) outs(%p : $T) -> $T
        cf.br ^join(%sum : $T)
      ^join(%r: $T):"""),
    "dealloc_tensor": ("", "i32", """
        %e = bufferization.alloc_tensor() : $T
        %a = tensor.insert %k into %e[%c0] : $T
        %r = tensor.extract %a[%c0] : $T
        bufferization.dealloc_tensor %a : $T"""),
}  # fmt: skip


def program(name):
    arguments, type, body = OPS[name]
    return function(arguments, type, f"{body}\n return %r : {type}")


@pytest.mark.parametrize("name", OPS)
@pytest.mark.parametrize("pipeline", [BOUNDARIES, "one-shot-bufferize", "bufferize"])
def test_op_keeps_its_meaning(name, pipeline):
    outcome = executed(program(name), pipeline)
    assert ("tensor." if pipeline == "one-shot-bufferize" else "tensor<") not in outcome


@pytest.mark.parametrize("pipeline", [BOUNDARIES, "one-shot-bufferize", "bufferize"])
def test_mlir_reads_the_output(pipeline, mlir_opt):
    text = "\n// -----\n".join(str(transform(program(name), pipeline)) for name in OPS)
    done = subprocess.run(
        [mlir_opt, "--split-input-file"], input=text, capture_output=True, text=True
    )
    assert done.stderr == ""


def test_an_unranked_tensor_cannot_be_copied():
    text = "func.func private @g(tensor<*xi32>)\n" + function(
        "%t: tensor<*xi32> $RO", "", "call @g(%t) : (tensor<*xi32>) -> ()\n return"
    )
    with pytest.raises(
        BufferizationError, match="%t has to be copied, but its rank is unknown"
    ):
        transform(text, BOUNDARIES)


@pytest.mark.parametrize("types", [("ui32", "i32"), ("i8", "ui8"), ("ui16", "f16")])
def test_check_follows_a_bitcast_that_changes_the_sign(types):
    source, target = (f"tensor<4x{each}>" for each in types)
    cast = f"%r = tensor.bitcast %t : {source} to {target}\nreturn %r : {target}"
    executed(function(f"%t: {source}", target, cast), "bufferize")
