// RUN: xdsl-opt -p 'bufferize' %s | filecheck %s

// One spare buffer changes places with the argument: no iteration allocates or copies.
func.func @squares(%start: tensor<4x4xf32>, %from: index, %to: index, %step: index) -> f32 {
  %zero = arith.constant 0.0 : f32
  %last = scf.for %i = %from to %to step %step iter_args(%old = %start) -> tensor<4x4xf32> {
    %empty = tensor.empty() : tensor<4x4xf32>
    %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<4x4xf32>) -> tensor<4x4xf32>
    %new = linalg.matmul ins(%old, %old : tensor<4x4xf32>, tensor<4x4xf32>) outs(%zeros : tensor<4x4xf32>) -> tensor<4x4xf32>
    scf.yield %new : tensor<4x4xf32>
  }
  %x = tensor.extract %last[%from, %from] : tensor<4x4xf32>
  return %x : f32
}

// CHECK:      func.func @squares(%start: memref<4x4xf32>, %from: index, %to: index, %step: index) -> f32 {
// CHECK-NEXT:   %zero = arith.constant 0.000000e+00 : f32
// CHECK-NEXT:   %0 = memref.alloc() {alignment = 64 : i64} : memref<4x4xf32>
// CHECK-NEXT:   %last, %1 = scf.for %i = %from to %to step %step iter_args(%old = %start, %empty = %0) -> (memref<4x4xf32>, memref<4x4xf32>) {
// CHECK-NEXT:     linalg.fill ins(%zero : f32) outs(%empty : memref<4x4xf32>)
// CHECK-NEXT:     linalg.matmul ins(%old, %old : memref<4x4xf32>, memref<4x4xf32>) outs(%empty : memref<4x4xf32>)
// CHECK-NEXT:     scf.yield %empty, %old : memref<4x4xf32>, memref<4x4xf32>
// CHECK-NEXT:   }
// CHECK-NEXT:   %x = memref.load %last[%from, %from] : memref<4x4xf32>
// CHECK-NEXT:   memref.dealloc %0 : memref<4x4xf32>
// CHECK-NEXT:   func.return %x : f32
// CHECK-NEXT: }
