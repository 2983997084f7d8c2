// FINDS: leak: memref.alloc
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
// -----
builtin.module {
  func.func @g(%v: i32) -> tensor<4xi32> {
    %t = memref.alloc() {alignment = 64 : i64} : memref<4xi32>
    linalg.fill ins(%v : i32) outs(%t : memref<4xi32>)
    %0 = bufferization.to_tensor %t : memref<4xi32> to tensor<4xi32>
    func.return %0 : tensor<4xi32>
  }
  func.func @f(%n: index) {
    %c0 = arith.constant 0 : index
    %k2 = arith.constant 2 : i32
    %k3 = arith.constant 3 : i32
    %a = func.call @g(%k2) : (i32) -> tensor<4xi32>
    %0 = bufferization.to_buffer %a read_only : tensor<4xi32> to memref<4xi32, strided<[?], offset: ?>>
    %b = func.call @g(%k3) : (i32) -> tensor<4xi32>
    %1 = bufferization.to_buffer %b read_only : tensor<4xi32> to memref<4xi32, strided<[?], offset: ?>>
    %p1 = memref.load %0[%c0] : memref<4xi32, strided<[?], offset: ?>>
    vector.print %p1 : i32
    %p2 = memref.load %1[%c0] : memref<4xi32, strided<[?], offset: ?>>
    vector.print %p2 : i32
    func.return
  }
  func.func @main() {
    %c1 = arith.constant 1 : index
    func.call @f(%c1) : (index) -> ()
    func.return
  }
}
