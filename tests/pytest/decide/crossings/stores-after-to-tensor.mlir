// EXPECT: 7
func.func @f(%v: f32) -> tensor<4xf32> {
  %c0 = arith.constant 0 : index
  %m = memref.alloc() : memref<4xf32>
  %t = bufferization.to_tensor %m : memref<4xf32> to tensor<4xf32>
  memref.store %v, %m[%c0] : memref<4xf32>
  return %t : tensor<4xf32>
}
func.func @main() {
  %c0 = arith.constant 0 : index
  %v = arith.constant 7.0 : f32
  %t = func.call @f(%v) : (f32) -> tensor<4xf32>
  %x = tensor.extract %t[%c0] : tensor<4xf32>
  vector.print %x : f32
  return
}
