// RUN: xdsl-opt -p 'eliminate-empty-tensors' %s | filecheck %s

// The tile is filled where it is to be inserted.
func.func @tile(%t: tensor<8xf32>, %x: f32) -> tensor<8xf32> {
  %empty = tensor.empty() : tensor<2xf32>
  %tile = linalg.fill ins(%x : f32) outs(%empty : tensor<2xf32>) -> tensor<2xf32>
  %r = tensor.insert_slice %tile into %t[4] [2] [1] : tensor<2xf32> into tensor<8xf32>
  return %r : tensor<8xf32>
}

// CHECK:      func.func @tile(%t: tensor<8xf32>, %x: f32) -> tensor<8xf32> {
// CHECK-NEXT:   %0 = tensor.extract_slice %t[4] [2] [1] : tensor<8xf32> to tensor<2xf32>
// CHECK-NEXT:   %tile = linalg.fill ins(%x : f32) outs(%0 : tensor<2xf32>) -> tensor<2xf32>
// CHECK-NEXT:   %r = tensor.insert_slice %tile into %t[4] [2] [1] : tensor<2xf32> into tensor<8xf32>
// CHECK-NEXT:   func.return %r : tensor<8xf32>
// CHECK-NEXT: }
