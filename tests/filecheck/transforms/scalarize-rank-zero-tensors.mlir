// RUN: xdsl-opt -p 'scalarize-rank-zero-tensors' %s | filecheck %s

// The loop carries and adds a scalar.
func.func @doubles(%x: f32, %from: index, %to: index, %step: index) -> f32 {
  %start = tensor.from_elements %x : tensor<f32>
  %last = scf.for %i = %from to %to step %step iter_args(%old = %start) -> tensor<f32> {
    %new = linalg.add ins(%old, %old : tensor<f32>, tensor<f32>) outs(%old : tensor<f32>) -> tensor<f32>
    scf.yield %new : tensor<f32>
  }
  %y = tensor.extract %last[] : tensor<f32>
  return %y : f32
}

// CHECK:      func.func @doubles(%x: f32, %from: index, %to: index, %step: index) -> f32 {
// CHECK-NEXT:   %last = scf.for %i = %from to %to step %step iter_args(%old = %x) -> (f32) {
// CHECK-NEXT:     %0 = arith.addf %old, %old : f32
// CHECK-NEXT:     scf.yield %0 : f32
// CHECK-NEXT:   }
// CHECK-NEXT:   func.return %last : f32
// CHECK-NEXT: }
