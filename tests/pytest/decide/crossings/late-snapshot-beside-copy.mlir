// EXPECT: 7 7
func.func @main() {
%c0 = arith.constant 0 : index
%c1 = arith.constant 1 : index
%c2 = arith.constant 2 : index
%k7 = arith.constant 7 : i32
%m = memref.alloc() : memref<4xi32>
%o = memref.alloc() : memref<4xi32>
%t = bufferization.to_tensor %m : memref<4xi32> to tensor<4xi32>
linalg.fill ins(%k7 : i32) outs(%m : memref<4xi32>)
scf.for %i = %c0 to %c2 step %c1 {
memref.copy %m, %o : memref<4xi32> to memref<4xi32>
%p1 = tensor.extract %t[%i] : tensor<4xi32>
vector.print %p1 : i32
}
return
}
