// EXPECT: 1 9
func.func private @stash(%m: memref<4xi32>, %box: memref<memref<4xi32>>) {
  memref.store %m, %box[] : memref<memref<4xi32>>
  return
}
func.func @main() {
  %c0 = arith.constant 0 : index
  %one = arith.constant 1 : i32
  %nine = arith.constant 9 : i32
  %box = memref.alloca() : memref<memref<4xi32>>
  %t = tensor.from_elements %one, %one, %one, %one : tensor<4xi32>
  %b = bufferization.to_buffer %t read_only : tensor<4xi32> to memref<4xi32>
  func.call @stash(%b, %box) : (memref<4xi32>, memref<memref<4xi32>>) -> ()
  %u = tensor.insert %nine into %t[%c0] : tensor<4xi32>
  %m = memref.load %box[] : memref<memref<4xi32>>
  %x = memref.load %m[%c0] : memref<4xi32>
  %y = tensor.extract %u[%c0] : tensor<4xi32>
  vector.print %x : i32
  vector.print %y : i32
  return
}
