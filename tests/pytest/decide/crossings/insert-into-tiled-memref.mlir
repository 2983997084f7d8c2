// EXPECT: 9
func.func @main() {
%c0 = arith.constant 0 : index
%c1 = arith.constant 1 : index
%c4 = arith.constant 4 : index
%k9 = arith.constant 9 : i32
%m = memref.alloc() : memref<4xi32, affine_map<(i) -> ((i mod 2) * 2 + i floordiv 2)>>
scf.for %i = %c0 to %c4 step %c1 {
%v = arith.index_cast %i : index to i32
memref.store %v, %m[%i] : memref<4xi32, affine_map<(i) -> ((i mod 2) * 2 + i floordiv 2)>>
}
%t = bufferization.to_tensor %m restrict writable : memref<4xi32, affine_map<(i) -> ((i mod 2) * 2 + i floordiv 2)>> to tensor<4xi32>
%e = tensor.empty() : tensor<2xi32>
%f = linalg.fill ins(%k9 : i32) outs(%e : tensor<2xi32>) -> tensor<2xi32>
%u = tensor.insert_slice %f into %t[0][2][1] : tensor<2xi32> into tensor<4xi32>
%x = memref.load %m[%c1] : memref<4xi32, affine_map<(i) -> ((i mod 2) * 2 + i floordiv 2)>>
vector.print %x : i32
return
}
