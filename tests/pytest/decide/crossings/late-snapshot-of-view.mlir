// EXPECT: 7
func.func @main() {
%c0 = arith.constant 0 : index
%k7 = arith.constant 7 : i32
%m = memref.alloc() : memref<4xi32>
%d = memref.cast %m : memref<4xi32> to memref<?xi32>
%t = bufferization.to_tensor %d : memref<?xi32> to tensor<?xi32>
linalg.fill ins(%k7 : i32) outs(%m : memref<4xi32>)
%x = tensor.extract %t[%c0] : tensor<?xi32>
vector.print %x : i32
return
}
