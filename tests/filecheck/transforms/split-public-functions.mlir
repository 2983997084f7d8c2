// RUN: xdsl-opt -p 'split-public-functions' %s | filecheck %s

// Calls in the module go to a private body. The public function only wraps it.
func.func @set(%t: tensor<4xf32>, %x: f32, %i: index) -> tensor<4xf32> {
  %r = tensor.insert %x into %t[%i] : tensor<4xf32>
  return %r : tensor<4xf32>
}

func.func @caller(%t: tensor<4xf32>, %x: f32, %i: index) -> tensor<4xf32> {
  %r = call @set(%t, %x, %i) : (tensor<4xf32>, f32, index) -> tensor<4xf32>
  return %r : tensor<4xf32>
}

// CHECK:      func.func private @set_body(%t: tensor<4xf32>, %x: f32, %i: index) -> tensor<4xf32> {
// CHECK-NEXT:   %r = tensor.insert %x into %t[%i] : tensor<4xf32>
// CHECK-NEXT:   func.return %r : tensor<4xf32>
// CHECK-NEXT: }

// CHECK:      func.func @set(%t: tensor<4xf32>, %x: f32, %i: index) -> tensor<4xf32> {
// CHECK-NEXT:   %0 = func.call @set_body(%t, %x, %i) : (tensor<4xf32>, f32, index) -> tensor<4xf32>
// CHECK-NEXT:   func.return %0 : tensor<4xf32>
// CHECK-NEXT: }

// CHECK:      func.func @caller(%t: tensor<4xf32>, %x: f32, %i: index) -> tensor<4xf32> {
// CHECK-NEXT:   %r = func.call @set_body(%t, %x, %i) : (tensor<4xf32>, f32, index) -> tensor<4xf32>
// CHECK-NEXT:   func.return %r : tensor<4xf32>
// CHECK-NEXT: }
