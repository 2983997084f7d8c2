"""It is the loop above, with another op."""

answer = """
!T = tensor<4xi32>
func.func @f(%t: !T, %n: index) -> !T {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %last = scf.for %i = %c0 to %n step %c1 iter_args(%a = %t) -> !T {
    %square = linalg.mul ins(%a, %a : !T, !T) outs(%a : !T) -> !T
    scf.yield %square : !T
  }
  return %last : !T
}"""
wrong = [answer.replace("mul", "add")]
