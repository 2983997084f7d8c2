// RUN: xdsl-opt %s -p 'fix-shapes{shapes="0:4"}' | filecheck %s

// CHECK:      func.func @f(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
// CHECK-NEXT:   tensor.empty() : tensor<4x8xf32>
// CHECK-NEXT:   linalg.exp ins(%x : tensor<4x8xf32>)
// CHECK-NEXT:   func.return
func.func @f(%x: tensor<?x8xf32>) -> tensor<?x8xf32> {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : tensor<?x8xf32>
  %e = tensor.empty(%n) : tensor<?x8xf32>
  %y = linalg.exp ins(%x : tensor<?x8xf32>) outs(%e : tensor<?x8xf32>) -> tensor<?x8xf32>
  return %y : tensor<?x8xf32>
}
