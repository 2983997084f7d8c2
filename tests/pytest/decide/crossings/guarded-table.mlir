// EXPECT: 1
func.func @f(%t: tensor<?xi32>) -> tensor<?xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %limit = arith.constant 1000 : index
  %n = tensor.dim %t, %c0 : tensor<?xi32>
  %small = arith.cmpi slt, %n, %limit : index
  %r = scf.for %i = %c0 to %c2 step %c1 iter_args(%a = %t) -> tensor<?xi32> {
    %next = scf.if %small -> tensor<?xi32> {
      %e = tensor.empty(%n, %n) : tensor<?x?xi32>
      %table = linalg.broadcast ins(%a : tensor<?xi32>) outs(%e : tensor<?x?xi32>) dimensions = [0]
      %b = linalg.matvec ins(%table, %t : tensor<?x?xi32>, tensor<?xi32>) outs(%a : tensor<?xi32>) -> tensor<?xi32>
      scf.yield %b : tensor<?xi32>
    } else {
      scf.yield %a : tensor<?xi32>
    }
    scf.yield %next : tensor<?xi32>
  }
  return %r : tensor<?xi32>
}

func.func @main() {
  %c0 = arith.constant 0 : index
  %n = arith.constant 1000000 : index
  %one = arith.constant 1 : i32
  %t = tensor.splat %one[%n] : tensor<?xi32>
  %r = func.call @f(%t) : (tensor<?xi32>) -> tensor<?xi32>
  %x = tensor.extract %r[%c0] : tensor<?xi32>
  vector.print %x : i32
  return
}
