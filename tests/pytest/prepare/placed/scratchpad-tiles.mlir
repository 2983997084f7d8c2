!T = tensor<32x32xf32>
!U = tensor<16x64xf32>
!B = tensor<128x32xf32>
!C = tensor<64x64xf32>
func.func @f(%x: !B, %y: !B, %p: !C, %q: !C) -> (!B, !C) {
  %c0 = arith.constant 0 : index
  %c16 = arith.constant 16 : index
  %c32 = arith.constant 32 : index
  %c64 = arith.constant 64 : index
  %c128 = arith.constant 128 : index
  %r = scf.for %i = %c0 to %c128 step %c32 iter_args(%o = %y) -> !B {
    %s = tensor.extract_slice %x[%i, 0] [32, 32] [1, 1] : !B to !T
    %in = bufferization.alloc_tensor() copy(%s) {memory_space = "L1"} : !T
    %e = bufferization.alloc_tensor() {memory_space = "L1"} : !T
    %t = linalg.matmul ins(%in, %in : !T, !T) outs(%in : !T) -> !T
    %m = linalg.add ins(%t, %in : !T, !T) outs(%e : !T) -> !T
    %u = tensor.insert_slice %m into %o[%i, 0] [32, 32] [1, 1] : !T into !B
    scf.yield %u : !B
  }
  %r2 = scf.for %i = %c0 to %c64 step %c16 iter_args(%o = %q) -> !C {
    %s = tensor.extract_slice %p[%i, 0] [16, 64] [1, 1] : !C to !U
    %in = bufferization.alloc_tensor() copy(%s) {memory_space = "L1"} : !U
    %e = bufferization.alloc_tensor() {memory_space = "L1"} : !U
    %m = linalg.mul ins(%in, %in : !U, !U) outs(%e : !U) -> !U
    %u = tensor.insert_slice %m into %o[%i, 0] [16, 64] [1, 1] : !U into !C
    scf.yield %u : !C
  }
  return %r, %r2 : !B, !C
}
