// FINDS: output 1 (print) is 101, not 11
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
// -----
builtin.module {
  memref.global "private" constant @__constant_4xi32 : memref<4xi32> = dense<[10, 20, 30, 40]> {alignment = 64 : i64}
  func.func @main() {
    %c0 = arith.constant 0 : index
    %one = arith.constant 1 : i32
    %two = arith.constant 2 : i32
    %t = memref.alloca() {alignment = 64 : i64} : memref<2xi32>
    %0 = arith.constant 0 : index
    %1 = arith.constant 1 : index
    memref.store %one, %t[%0] : memref<2xi32>
    memref.store %two, %t[%1] : memref<2xi32>
    %u = memref.get_global @__constant_4xi32 : memref<4xi32>
    %s = memref.subview %t[0] [4] [0] : memref<2xi32> to memref<4xi32, strided<[0]>>
    linalg.add ins(%s, %u : memref<4xi32, strided<[0]>>, memref<4xi32>) outs(%s : memref<4xi32, strided<[0]>>)
    %x = memref.load %s[%c0] : memref<4xi32, strided<[0]>>
    vector.print %x : i32
    func.return
  }
}
