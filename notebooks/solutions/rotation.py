"""Make the destination a second iter_arg, and yield the old %x to it."""

answer = """
!V = tensor<8xi32>
!M = tensor<8x8xi32>
func.func @power(%A: !M, %start: !V, %n: index) -> !V {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i32
  %empty = tensor.empty() : !V
  %end, %unused = scf.for %i = %c0 to %n step %c1
      iter_args(%x = %start, %spare = %empty) -> (!V, !V) {
    %zeros = linalg.fill ins(%zero : i32) outs(%spare : !V) -> !V
    %next = linalg.matvec ins(%A, %x : !M, !V) outs(%zeros : !V) -> !V
    scf.yield %next, %x : !V, !V
  }
  return %end : !V
}"""
wrong = [answer.replace("yield %next, %x", "yield %x, %next")]
