"""Do both reads before the first write. Reading %y from %half would also remove the
conflict, but reads the wrong value."""

answer = """
func.func @f(%t: tensor<4xi32>, %i: index, %j: index) -> tensor<4xi32> {
  %x = tensor.extract %t[%i] : tensor<4xi32>
  %y = tensor.extract %t[%j] : tensor<4xi32>
  %half = tensor.insert %x into %t[%j] : tensor<4xi32>
  %done = tensor.insert %y into %half[%i] : tensor<4xi32>
  return %done : tensor<4xi32>
}"""
wrong = [answer.replace("into %half", "into %t")]
