"""The result is the argument, and the caller knows not to free it."""

answer = """
func.func @f(%t: tensor<4xi32> {tf.aliasing_output = 0 : i32}, %v: i32, %i: index) -> tensor<4xi32> {
  %new = tensor.insert %v into %t[%i] : tensor<4xi32>
  return %new : tensor<4xi32>
}"""
wrong = [answer.replace("tf.aliasing_output", "other")]
