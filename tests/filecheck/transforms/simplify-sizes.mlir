// RUN: xdsl-opt -p simplify-sizes %s | filecheck %s

// The size comes from the argument, and the reshape only splits the last dimension.
// CHECK-LABEL: @split
// CHECK:       [[N:%.*]] = tensor.dim %x
// CHECK:       %y = linalg.exp
// CHECK-NEXT:  tensor.expand_shape %y {{.*}} output_shape {{.}}[[N]], 4, 8]
func.func @split(%x: tensor<?x32xf32>) -> tensor<?x4x8xf32> {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %c8 = arith.constant 8 : index
  %y = linalg.exp ins(%x : tensor<?x32xf32>) outs(%x : tensor<?x32xf32>) -> tensor<?x32xf32>
  %n = tensor.dim %y, %c0 : tensor<?x32xf32>
  %shape = tensor.from_elements %n, %c4, %c8 : tensor<3xindex>
  %z = tensor.reshape %y(%shape) : (tensor<?x32xf32>, tensor<3xindex>) -> tensor<?x4x8xf32>
  return %z : tensor<?x4x8xf32>
}
