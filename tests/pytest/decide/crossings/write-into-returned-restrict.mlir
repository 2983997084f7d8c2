// EXPECT: 8 7
func.func private @wrap(%m: memref<4xi32>) -> tensor<4xi32> {
  %t = bufferization.to_tensor %m restrict writable : memref<4xi32> to tensor<4xi32>
  return %t : tensor<4xi32>
}
func.func @main() {
  %c0 = arith.constant 0 : index
  %seven = arith.constant 7 : i32
  %eight = arith.constant 8 : i32
  %m = memref.alloc() : memref<4xi32>
  linalg.fill ins(%seven : i32) outs(%m : memref<4xi32>)
  %t = func.call @wrap(%m) : (memref<4xi32>) -> tensor<4xi32>
  %u = tensor.insert %eight into %t[%c0] : tensor<4xi32>
  %x = tensor.extract %u[%c0] : tensor<4xi32>
  %y = memref.load %m[%c0] : memref<4xi32>
  vector.print %x : i32
  vector.print %y : i32
  return
}
