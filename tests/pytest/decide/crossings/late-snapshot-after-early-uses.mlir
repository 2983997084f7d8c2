// EXPECT: 7 7
func.func @main() {
  %c0 = arith.constant 0 : index
  %seven = arith.constant 7 : i32
  %eight = arith.constant 8 : i32
  %m = memref.alloc() : memref<4xi32>
  %t = bufferization.to_tensor %m : memref<4xi32> to tensor<4xi32>
  %cast = tensor.cast %t : tensor<4xi32> to tensor<?xi32>
  %half = tensor.extract_slice %cast[2] [2] [1] : tensor<?xi32> to tensor<2xi32>
  %unused = tensor.extract %t[%c0] : tensor<4xi32>
  linalg.fill ins(%seven : i32) outs(%m : memref<4xi32>)
  %x = tensor.extract %half[%c0] : tensor<2xi32>
  linalg.fill ins(%eight : i32) outs(%m : memref<4xi32>)
  %y = tensor.extract %t[%c0] : tensor<4xi32>
  vector.print %x : i32
  vector.print %y : i32
  return
}
