// RUN: xdsl-opt -p 'hoist-conflicting-reads' %s | filecheck %s

// The read moves above the write, unless an assertion between them may guard it.
func.func @read_after_write(%t: tensor<4xf32>, %x: f32, %i: index) -> (tensor<4xf32>, f32) {
  %new = tensor.insert %x into %t[%i] : tensor<4xf32>
  %old = tensor.extract %t[%i] : tensor<4xf32>
  return %new, %old : tensor<4xf32>, f32
}

func.func @guarded(%t: tensor<4xf32>, %x: f32, %i: index, %j: index, %ok: i1) -> (tensor<4xf32>, f32) {
  %new = tensor.insert %x into %t[%i] : tensor<4xf32>
  cf.assert %ok, "out of bounds"
  %old = tensor.extract %t[%j] : tensor<4xf32>
  return %new, %old : tensor<4xf32>, f32
}

// CHECK:      func.func @read_after_write(%t: tensor<4xf32>, %x: f32, %i: index) -> (tensor<4xf32>, f32) {
// CHECK-NEXT:   %old = tensor.extract %t[%i] : tensor<4xf32>
// CHECK-NEXT:   %new = tensor.insert %x into %t[%i] : tensor<4xf32>
// CHECK-NEXT:   func.return %new, %old : tensor<4xf32>, f32
// CHECK-NEXT: }

// CHECK:      func.func @guarded(%t: tensor<4xf32>, %x: f32, %i: index, %j: index, %ok: i1) -> (tensor<4xf32>, f32) {
// CHECK-NEXT:   %new = tensor.insert %x into %t[%i] : tensor<4xf32>
// CHECK-NEXT:   cf.assert %ok, "out of bounds"
// CHECK-NEXT:   %old = tensor.extract %t[%j] : tensor<4xf32>
// CHECK-NEXT:   func.return %new, %old : tensor<4xf32>, f32
// CHECK-NEXT: }
