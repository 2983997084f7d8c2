// Tells which way the stripes in a 24 x 24 picture run. The weights are four classic
// line detectors, so the network needs no training. Its ops are those that a quantized
// .tflite file turns into: int8 with a zero point of -128, and sums in int32.

#each = affine_map<(n, y, x, c) -> (n, y, x, c)>
#channel = affine_map<(n, y, x, c) -> (c)>
#pooled = affine_map<(n, y, x, c) -> (n, c)>
#score = affine_map<(n, c) -> (n, c)>

func.func @main(%picture: tensor<1x24x24x1xi8>) -> tensor<1x4xi8> {
  %zero = arith.constant 0 : i32
  %lowest = arith.constant -128 : i32
  %highest = arith.constant 127 : i32

  // One filter each for horizontal, vertical, falling and rising lines.
  %filters = arith.constant dense<[
    [[[-40], [-40], [-40]], [[ 80], [ 80], [ 80]], [[-40], [-40], [-40]]],
    [[[-40], [ 80], [-40]], [[-40], [ 80], [-40]], [[-40], [ 80], [-40]]],
    [[[ 80], [-40], [-40]], [[-40], [ 80], [-40]], [[-40], [-40], [ 80]]],
    [[[-40], [-40], [ 80]], [[-40], [ 80], [-40]], [[ 80], [-40], [-40]]]
  ]> : tensor<4x3x3x1xi8>
  %room = tensor.empty() : tensor<1x22x22x4xi32>
  %zeros = linalg.fill ins(%zero : i32) outs(%room : tensor<1x22x22x4xi32>) -> tensor<1x22x22x4xi32>
  %sums = linalg.conv_2d_nhwc_fhwc_q {dilations = dense<1> : tensor<2xi64>, strides = dense<1> : tensor<2xi64>}
      ins(%picture, %filters, %lowest, %zero : tensor<1x24x24x1xi8>, tensor<4x3x3x1xi8>, i32, i32)
      outs(%zeros : tensor<1x22x22x4xi32>) -> tensor<1x22x22x4xi32>

  // Scale each sum by multiplier / 2^38, and clamp it to int8. That is also the ReLU.
  %multipliers = arith.constant dense<[1145324612, 1145324612, 1202590843, 1202590843]> : tensor<4xi32>
  %shift = arith.constant 38 : i64
  %narrow = tensor.empty() : tensor<1x22x22x4xi8>
  %lines = linalg.generic {indexing_maps = [#each, #channel, #each], iterator_types = ["parallel", "parallel", "parallel", "parallel"]}
      ins(%sums, %multipliers : tensor<1x22x22x4xi32>, tensor<4xi32>) outs(%narrow : tensor<1x22x22x4xi8>) {
  ^bb0(%sum: i32, %multiplier: i32, %unused: i8):
    %wide_sum = arith.extsi %sum : i32 to i64
    %wide_multiplier = arith.extsi %multiplier : i32 to i64
    %product = arith.muli %wide_sum, %wide_multiplier : i64
    %wide = arith.shrsi %product, %shift : i64
    %scaled = arith.trunci %wide : i64 to i32
    %moved = arith.addi %scaled, %lowest : i32
    %above = arith.maxsi %moved, %lowest : i32
    %within = arith.minsi %above, %highest : i32
    %line = arith.trunci %within : i32 to i8
    linalg.yield %line : i8
  } -> tensor<1x22x22x4xi8>

  // The score of a direction is the mean of its channel.
  %four = tensor.empty() : tensor<1x4xi32>
  %start = linalg.fill ins(%zero : i32) outs(%four : tensor<1x4xi32>) -> tensor<1x4xi32>
  %totals = linalg.generic {indexing_maps = [#each, #pooled], iterator_types = ["parallel", "reduction", "reduction", "parallel"]}
      ins(%lines : tensor<1x22x22x4xi8>) outs(%start : tensor<1x4xi32>) {
  ^bb0(%line: i8, %total: i32):
    %term = arith.extsi %line : i8 to i32
    %more = arith.addi %total, %term : i32
    linalg.yield %more : i32
  } -> tensor<1x4xi32>
  %pixels = arith.constant 484 : i32
  %result = tensor.empty() : tensor<1x4xi8>
  %scores = linalg.generic {indexing_maps = [#score, #score], iterator_types = ["parallel", "parallel"]}
      ins(%totals : tensor<1x4xi32>) outs(%result : tensor<1x4xi8>) {
  ^bb0(%total: i32, %unused: i8):
    %mean = arith.divsi %total, %pixels : i32
    %score = arith.trunci %mean : i32 to i8
    linalg.yield %score : i8
  } -> tensor<1x4xi8>
  return %scores : tensor<1x4xi8>
}
