// RUN: xdsl-opt -p 'inline-tensor-calls' %s | filecheck %s

// The call becomes the callee's body, and the unused callee goes.
func.func private @set(%t: tensor<4xf32>, %x: f32, %i: index) -> tensor<4xf32> {
  %r = tensor.insert %x into %t[%i] : tensor<4xf32>
  return %r : tensor<4xf32>
}

func.func @caller(%t: tensor<4xf32>, %x: f32, %i: index) -> tensor<4xf32> {
  %r = call @set(%t, %x, %i) : (tensor<4xf32>, f32, index) -> tensor<4xf32>
  return %r : tensor<4xf32>
}

// CHECK:      func.func @caller(%t: tensor<4xf32>, %x: f32, %i: index) -> tensor<4xf32> {
// CHECK-NEXT:   %r = tensor.insert %x into %t[%i] : tensor<4xf32>
// CHECK-NEXT:   func.return %r : tensor<4xf32>
// CHECK-NEXT: }
