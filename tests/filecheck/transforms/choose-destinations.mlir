// RUN: xdsl-opt -p 'choose-destinations' %s | filecheck %s

// The sum goes into the iter_arg that it is yielded to.
func.func @doubles(%start: tensor<4xf32>, %from: index, %to: index, %step: index) -> tensor<4xf32> {
  %empty = tensor.empty() : tensor<4xf32>
  %last = scf.for %i = %from to %to step %step iter_args(%old = %start) -> tensor<4xf32> {
    %new = linalg.add ins(%old, %old : tensor<4xf32>, tensor<4xf32>) outs(%empty : tensor<4xf32>) -> tensor<4xf32>
    scf.yield %new : tensor<4xf32>
  }
  return %last : tensor<4xf32>
}

// CHECK:      func.func @doubles(%start: tensor<4xf32>, %from: index, %to: index, %step: index) -> tensor<4xf32> {
// CHECK-NEXT:   %last = scf.for %i = %from to %to step %step iter_args(%old = %start) -> (tensor<4xf32>) {
// CHECK-NEXT:     %new = linalg.add ins(%old, %old : tensor<4xf32>, tensor<4xf32>) outs(%old : tensor<4xf32>) -> tensor<4xf32>
// CHECK-NEXT:     scf.yield %new : tensor<4xf32>
// CHECK-NEXT:   }
// CHECK-NEXT:   func.return %last : tensor<4xf32>
// CHECK-NEXT: }
