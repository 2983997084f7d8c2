!V = tensor<8xf32>
func.func @f(%A: tensor<8x8xf32>, %s: !V, %n: index) -> !V {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %z = arith.constant 0.0 : f32
  %end = scf.for %i = %c0 to %n step %c1 iter_args(%x = %s) -> !V {
    %e = tensor.empty() : !V
    %f = linalg.fill ins(%z : f32) outs(%e : !V) -> !V
    %y = linalg.matvec ins(%A, %x : tensor<8x8xf32>, !V) outs(%f : !V) -> !V
    scf.yield %y : !V
  }
  return %end : !V
}
func.func @unrelated(%x: !V) -> f32 {
  %c0 = arith.constant 0 : index
  %l = bufferization.alloc_tensor() copy(%x) {memory_space = 1 : i64} : !V
  %v = tensor.extract %l[%c0] : !V
  return %v : f32
}
