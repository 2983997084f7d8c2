// EXPECT: 1
func.func private @make(%box: memref<memref<4xi32>>) -> tensor<4xi32> {
  %one = arith.constant 1 : i32
  %m = memref.alloc() : memref<4xi32>
  linalg.fill ins(%one : i32) outs(%m : memref<4xi32>)
  memref.store %m, %box[] : memref<memref<4xi32>>
  %t = bufferization.to_tensor %m : memref<4xi32> to tensor<4xi32>
  return %t : tensor<4xi32>
}
func.func @main() {
  %c0 = arith.constant 0 : index
  %nine = arith.constant 9 : i32
  %box = memref.alloca() : memref<memref<4xi32>>
  %t = func.call @make(%box) : (memref<memref<4xi32>>) -> tensor<4xi32>
  %m = memref.load %box[] : memref<memref<4xi32>>
  memref.store %nine, %m[%c0] : memref<4xi32>
  %x = tensor.extract %t[%c0] : tensor<4xi32>
  vector.print %x : i32
  return
}
