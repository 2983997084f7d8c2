func.func @late(%t: tensor<6xi32>, %v: i32, %i: index) -> (tensor<6xi32>, i32) {
  %new = tensor.insert %v into %t[%i] : tensor<6xi32>
  %old = tensor.extract %t[%i] : tensor<6xi32>
  return %new, %old : tensor<6xi32>, i32
}
