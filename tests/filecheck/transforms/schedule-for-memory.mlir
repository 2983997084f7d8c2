// RUN: xdsl-opt -p schedule-for-memory %s | filecheck %s

// The exponential is then the last reader of %a, and can overwrite it.
// CHECK-LABEL: @reader_first
// CHECK:       linalg.abs
// CHECK:       linalg.reduce
// CHECK:       linalg.exp
func.func @reader_first(%x: tensor<8xf32>, %low: tensor<f32>) -> (tensor<8xf32>, tensor<f32>) {
  %e = tensor.empty() : tensor<8xf32>
  %a = linalg.abs ins(%x : tensor<8xf32>) outs(%e : tensor<8xf32>) -> tensor<8xf32>
  %b = linalg.exp ins(%a : tensor<8xf32>) outs(%e : tensor<8xf32>) -> tensor<8xf32>
  %top = linalg.reduce { arith.maximumf } ins(%a : tensor<8xf32>) outs(%low : tensor<f32>) dimensions = [0]
  return %b, %top : tensor<8xf32>, tensor<f32>
}
