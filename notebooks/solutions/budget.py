"""Fetch %c only when %b is dead. The two then have one place. Choosing such an order
is called scheduling."""

answer = """
!T = tensor<256xf32>
func.func @f(%x: !T, %y: !T, %z: !T) -> !T {
  %a = bufferization.alloc_tensor() copy(%x) {memory_space = "L1"} : !T
  %b = bufferization.alloc_tensor() copy(%y) {memory_space = "L1"} : !T
  %ab = linalg.mul ins(%a, %b : !T, !T) outs(%a : !T) -> !T
  %c = bufferization.alloc_tensor() copy(%z) {memory_space = "L1"} : !T
  %abc = linalg.add ins(%ab, %c : !T, !T) outs(%ab : !T) -> !T
  return %abc : !T
}"""
wrong = [answer.replace("linalg.add", "linalg.sub")]
