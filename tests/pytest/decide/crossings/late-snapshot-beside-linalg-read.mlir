// EXPECT: 7
func.func @main() {
  %c0 = arith.constant 0 : index
  %seven = arith.constant 7 : i32
  %m = memref.alloc() : memref<4xi32>
  %t = bufferization.to_tensor %m : memref<4xi32> to tensor<4xi32>
  linalg.fill ins(%seven : i32) outs(%m : memref<4xi32>)
  %other = memref.alloc() : memref<4xi32>
  %x = scf.execute_region -> i32 {
    linalg.copy ins(%m : memref<4xi32>) outs(%other : memref<4xi32>)
    %y = tensor.extract %t[%c0] : tensor<4xi32>
    scf.yield %y : i32
  }
  vector.print %x : i32
  return
}
