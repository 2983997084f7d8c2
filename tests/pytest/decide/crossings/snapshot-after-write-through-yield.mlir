// EXPECT: 9
func.func @main() {
  %c0 = arith.constant 0 : index
  %seven = arith.constant 7 : i32
  %m = memref.alloc() : memref<4xi32>
  %nine = arith.constant 9 : i32
  %alias = scf.execute_region -> memref<4xi32> {
    scf.yield %m : memref<4xi32>
  }
  linalg.fill ins(%nine : i32) outs(%alias : memref<4xi32>)
  %t = bufferization.to_tensor %m : memref<4xi32> to tensor<4xi32>
  linalg.fill ins(%seven : i32) outs(%m : memref<4xi32>)
  %x = tensor.extract %t[%c0] : tensor<4xi32>
  vector.print %x : i32
  return
}
