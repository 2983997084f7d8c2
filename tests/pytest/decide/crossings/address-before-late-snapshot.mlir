// EXPECT: 7
func.func @main() {
%c0 = arith.constant 0 : index
%k7 = arith.constant 7 : i32
%m = memref.alloc() : memref<4xi32>
%a = memref.extract_aligned_pointer_as_index %m : memref<4xi32> -> index
%t = bufferization.to_tensor %m : memref<4xi32> to tensor<4xi32>
linalg.fill ins(%k7 : i32) outs(%m : memref<4xi32>)
%p1 = tensor.extract %t[%c0] : tensor<4xi32>
vector.print %p1 : i32
return
}
