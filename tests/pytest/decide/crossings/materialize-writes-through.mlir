// EXPECT: 5
func.func @f(%n: index) {
  %c0 = arith.constant 0 : index
  %k2 = arith.constant 2 : i32
  %k5 = arith.constant 5 : i32
  %k6 = arith.constant 6 : i32
  %k7 = arith.constant 7 : i32
  %k8 = arith.constant 8 : i32
  %m = memref.alloc() : memref<4xi32>
  linalg.fill ins(%k2 : i32) outs(%m : memref<4xi32>)
  %y = tensor.from_elements %k5, %k6, %k7, %k8 : tensor<4xi32>
  %t = bufferization.to_tensor %m restrict writable : memref<4xi32> to tensor<4xi32>
  %r = bufferization.materialize_in_destination %y in %t : (tensor<4xi32>, tensor<4xi32>) -> tensor<4xi32>
  %p1 = memref.load %m[%c0] : memref<4xi32>
  vector.print %p1 : i32
  return
}
func.func @main() {
  %c1 = arith.constant 1 : index
  func.call @f(%c1) : (index) -> ()
  return
}
