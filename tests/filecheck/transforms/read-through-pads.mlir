// RUN: xdsl-opt -p read-through-pads %s | filecheck %s

// CHECK-LABEL: @joined
// CHECK-NEXT:  linalg.generic {{.*}} outs(%e : tensor<8xf32>)
// CHECK:       scf.if
// CHECK-NEXT:  tensor.extract %x
// CHECK:       else
// CHECK:       tensor.extract %y
// CHECK:       math.exp
func.func @joined(%x: tensor<3xf32>, %y: tensor<5xf32>, %e: tensor<8xf32>) -> tensor<8xf32> {
  %c = tensor.concat dim(0) %x, %y : (tensor<3xf32>, tensor<5xf32>) -> tensor<8xf32>
  %r = linalg.exp ins(%c : tensor<8xf32>) outs(%e : tensor<8xf32>) -> tensor<8xf32>
  return %r : tensor<8xf32>
}
