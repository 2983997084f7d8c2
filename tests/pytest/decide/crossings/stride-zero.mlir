// EXPECT: 11
func.func @main() {
  %c0 = arith.constant 0 : index
  %one = arith.constant 1 : i32
  %two = arith.constant 2 : i32
  %t = tensor.from_elements %one, %two : tensor<2xi32>
  %u = arith.constant dense<[10, 20, 30, 40]> : tensor<4xi32>
  %s = tensor.extract_slice %t[0] [4] [0] : tensor<2xi32> to tensor<4xi32>
  %r = linalg.add ins(%s, %u : tensor<4xi32>, tensor<4xi32>) outs(%s : tensor<4xi32>) -> tensor<4xi32>
  %x = tensor.extract %r[%c0] : tensor<4xi32>
  vector.print %x : i32
  return
}
