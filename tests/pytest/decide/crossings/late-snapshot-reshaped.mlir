// EXPECT: 7
func.func @main() {
  %c0 = arith.constant 0 : index
  %seven = arith.constant 7 : i32
  %m = memref.alloc() : memref<4xi32>
  %t = bufferization.to_tensor %m : memref<4xi32> to tensor<4xi32>
  %shape = arith.constant dense<2> : tensor<2xindex>
  %square = tensor.reshape %t(%shape) : (tensor<4xi32>, tensor<2xindex>) -> tensor<2x2xi32>
  linalg.fill ins(%seven : i32) outs(%m : memref<4xi32>)
  %x = tensor.extract %square[%c0, %c0] : tensor<2x2xi32>
  vector.print %x : i32
  return
}
