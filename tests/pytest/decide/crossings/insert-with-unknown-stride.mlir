// EXPECT: 9
func.func @main() {
%c0 = arith.constant 0 : index
%c1 = arith.constant 1 : index
%k1 = arith.constant 1 : i32
%k9 = arith.constant 9 : i32
%m = memref.alloc() : memref<4xi32>
linalg.fill ins(%k1 : i32) outs(%m : memref<4xi32>)
%t = bufferization.to_tensor %m restrict writable : memref<4xi32> to tensor<4xi32>
%x = memref.load %m[%c0] : memref<4xi32>
%st = arith.index_cast %x : i32 to index
%e = tensor.empty() : tensor<2xi32>
%u = linalg.fill ins(%k9 : i32) outs(%e : tensor<2xi32>) -> tensor<2xi32>
%w = tensor.insert_slice %u into %t[0][2][%st] : tensor<2xi32> into tensor<4xi32>
%p1 = memref.load %m[%c1] : memref<4xi32>
vector.print %p1 : i32
return
}
