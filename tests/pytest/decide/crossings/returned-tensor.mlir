// EXPECT: 2 3
func.func @g(%v: i32) -> tensor<4xi32> {
  %t = tensor.splat %v : tensor<4xi32>
  return %t : tensor<4xi32>
}
func.func @f(%n: index) {
  %c0 = arith.constant 0 : index
  %k2 = arith.constant 2 : i32
  %k3 = arith.constant 3 : i32
  %a = func.call @g(%k2) : (i32) -> tensor<4xi32>
  %b = func.call @g(%k3) : (i32) -> tensor<4xi32>
  %p1 = tensor.extract %a[%c0] : tensor<4xi32>
  vector.print %p1 : i32
  %p2 = tensor.extract %b[%c0] : tensor<4xi32>
  vector.print %p2 : i32
  return
}
func.func @main() {
  %c1 = arith.constant 1 : index
  func.call @f(%c1) : (index) -> ()
  return
}
