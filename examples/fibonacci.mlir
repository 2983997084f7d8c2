// EXPECT: 89 144
// Two tensors change places on each iteration, and the sum has no destination of its own.
func.func @fibonacci(%x: tensor<64xi32>, %y: tensor<64xi32>, %n: index) -> (i32, i32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %p, %q = scf.for %i = %c0 to %n step %c1 iter_args(%a = %x, %b = %y) -> (tensor<64xi32>, tensor<64xi32>) {
    %e = tensor.empty() : tensor<64xi32>
    %sum = linalg.add ins(%a, %b : tensor<64xi32>, tensor<64xi32>) outs(%e : tensor<64xi32>) -> tensor<64xi32>
    scf.yield %b, %sum : tensor<64xi32>, tensor<64xi32>
  }
  %first = tensor.extract %p[%c0] : tensor<64xi32>
  %second = tensor.extract %q[%c0] : tensor<64xi32>
  return %first, %second : i32, i32
}

func.func @main() {
  %ones = arith.constant dense<1> : tensor<64xi32>
  %n = arith.constant 10 : index
  %first, %second = call @fibonacci(%ones, %ones, %n) : (tensor<64xi32>, tensor<64xi32>, index) -> (i32, i32)
  vector.print %first : i32
  vector.print %second : i32
  return
}
