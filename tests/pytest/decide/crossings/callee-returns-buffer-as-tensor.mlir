// EXPECT: 1 9
func.func private @snap(%m: memref<4xi32>) -> tensor<4xi32> {
  %s = bufferization.to_tensor %m restrict : memref<4xi32> to tensor<4xi32>
  return %s : tensor<4xi32>
}
func.func @main() {
  %c0 = arith.constant 0 : index
  %one = arith.constant 1 : i32
  %nine = arith.constant 9 : i32
  %t = tensor.from_elements %one, %one, %one, %one : tensor<4xi32>
  %b = bufferization.to_buffer %t read_only : tensor<4xi32> to memref<4xi32>
  %s = func.call @snap(%b) : (memref<4xi32>) -> tensor<4xi32>
  %u = tensor.insert %nine into %t[%c0] : tensor<4xi32>
  %x = tensor.extract %s[%c0] : tensor<4xi32>
  %y = tensor.extract %u[%c0] : tensor<4xi32>
  vector.print %x : i32
  vector.print %y : i32
  return
}
