// FINDS: output 1 (print) is 9, not 1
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
// -----
builtin.module {
  func.func private @snap(%m: memref<4xi32>) {
    func.return
  }
  func.func @main() {
    %c0 = arith.constant 0 : index
    %one = arith.constant 1 : i32
    %nine = arith.constant 9 : i32
    %0 = arith.constant 0 : index
    %1 = arith.constant 1 : index
    %2 = arith.constant 2 : index
    %3 = arith.constant 3 : index
    %t = memref.alloc() {alignment = 64 : i64} : memref<4xi32>
    memref.store %one, %t[%0] : memref<4xi32>
    memref.store %one, %t[%1] : memref<4xi32>
    memref.store %one, %t[%2] : memref<4xi32>
    memref.store %one, %t[%3] : memref<4xi32>
    func.call @snap(%t) : (memref<4xi32>) -> ()
    memref.store %nine, %t[%c0] : memref<4xi32>
    %x = memref.load %t[%c0] : memref<4xi32>
    %y = memref.load %t[%c0] : memref<4xi32>
    memref.dealloc %t : memref<4xi32>
    vector.print %x : i32
    vector.print %y : i32
    func.return
  }
}
