// EXPECT: 7
func.func @main() {
  %c0 = arith.constant 0 : index
  %seven = arith.constant 7 : i32
  %true = arith.constant true
  %m = memref.alloc() : memref<4xi32>
  scf.if %true {
    %t = bufferization.to_tensor %m : memref<4xi32> to tensor<4xi32>
    linalg.fill ins(%seven : i32) outs(%m : memref<4xi32>)
    %x = tensor.extract %t[%c0] : tensor<4xi32>
    vector.print %x : i32
  } else {
    memref.store %seven, %m[%c0] : memref<4xi32>
  }
  return
}
