// EXPECT: 1
func.func @main() {
%c0 = arith.constant 0 : index
%c1 = arith.constant 1 : index
%c2 = arith.constant 2 : index
%k1 = arith.constant 1 : i32
%m = memref.alloc() : memref<4xi32>
linalg.fill ins(%k1 : i32) outs(%m : memref<4xi32>)
%t = bufferization.to_tensor %m restrict writable : memref<4xi32> to tensor<4xi32>
%s = scf.for %i = %c0 to %c2 step %c1 iter_args(%a = %t) -> tensor<4xi32> {
%e = tensor.empty() : tensor<4xi32>
%o = linalg.generic {indexing_maps=[affine_map<(i)->(3-i)>,affine_map<(i)->(i)>],iterator_types=["parallel"]} ins(%a : tensor<4xi32>) outs(%e : tensor<4xi32>) { ^bb0(%ga: i32, %gb: i32): linalg.yield %ga : i32 } -> tensor<4xi32>
scf.yield %o : tensor<4xi32>
}
memref.dealloc %m : memref<4xi32>
%p1 = tensor.extract %s[%c0] : tensor<4xi32>
vector.print %p1 : i32
return
}
