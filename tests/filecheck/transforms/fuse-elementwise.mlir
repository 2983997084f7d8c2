// RUN: xdsl-opt -p fuse-elementwise %s | filecheck %s

// CHECK-LABEL: @sum_of_squares
// CHECK-NEXT:  linalg.generic {{.*}} ins(%x : tensor<8xf32>) outs(%sum : tensor<f32>)
// CHECK:       arith.mulf
// CHECK-NEXT:  arith.addf
func.func @sum_of_squares(%x: tensor<8xf32>, %sum: tensor<f32>) -> tensor<f32> {
  %e = tensor.empty() : tensor<8xf32>
  %p = linalg.mul ins(%x, %x : tensor<8xf32>, tensor<8xf32>) outs(%e : tensor<8xf32>) -> tensor<8xf32>
  %r = linalg.reduce { arith.addf } ins(%p : tensor<8xf32>) outs(%sum : tensor<f32>) dimensions = [0]
  return %r : tensor<f32>
}
