// RUN: xdsl-opt -p 'compose-slices' %s | filecheck %s

// Offsets add up, and strides multiply.
func.func @nested(%t: tensor<16xf32>) -> tensor<2xf32> {
  %outer = tensor.extract_slice %t[2] [6] [2] : tensor<16xf32> to tensor<6xf32>
  %inner = tensor.extract_slice %outer[1] [2] [3] : tensor<6xf32> to tensor<2xf32>
  return %inner : tensor<2xf32>
}

// CHECK:      func.func @nested(%t: tensor<16xf32>) -> tensor<2xf32> {
// CHECK-NEXT:   %inner = tensor.extract_slice %t[4] [2] [6] : tensor<16xf32> to tensor<2xf32>
// CHECK-NEXT:   func.return %inner : tensor<2xf32>
// CHECK-NEXT: }
