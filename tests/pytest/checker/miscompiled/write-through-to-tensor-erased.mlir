// FINDS: at the end, argument #1 is
func.func @f(%a: memref<8xf32>, %out: memref<8xf32>) {
  %x = bufferization.to_tensor %a restrict : memref<8xf32> to tensor<8xf32>
  %o = bufferization.to_tensor %out restrict writable : memref<8xf32> to tensor<8xf32>
  %r = linalg.add ins(%x, %x : tensor<8xf32>, tensor<8xf32>) outs(%o : tensor<8xf32>) -> tensor<8xf32>
  return
}
// -----
builtin.module {
  func.func @f(%a: memref<8xf32>, %out: memref<8xf32>) {
    func.return
  }
}
