// RUN: xdsl-opt -p 'buffer-loop-hoisting' %s | filecheck %s

// %same leaves the loop. The size of %grows depends on the iteration, so it stays.
func.func @scratch(%given: memref<4xf32>, %from: index, %to: index, %step: index) {
  scf.for %i = %from to %to step %step {
    %same = memref.alloc() : memref<4xf32>
    memref.copy %given, %same : memref<4xf32> to memref<4xf32>
    %grows = memref.alloc(%i) : memref<?xf32>
    %zero = arith.constant 0.0 : f32
    linalg.fill ins(%zero : f32) outs(%grows : memref<?xf32>)
  }
  return
}

// CHECK:      func.func @scratch(%given: memref<4xf32>, %from: index, %to: index, %step: index) {
// CHECK-NEXT:   %same = memref.alloc() : memref<4xf32>
// CHECK-NEXT:   scf.for %i = %from to %to step %step {
// CHECK-NEXT:     memref.copy %given, %same : memref<4xf32> to memref<4xf32>
// CHECK-NEXT:     %grows = memref.alloc(%i) : memref<?xf32>
// CHECK-NEXT:     %zero = arith.constant 0.000000e+00 : f32
// CHECK-NEXT:     linalg.fill ins(%zero : f32) outs(%grows : memref<?xf32>)
// CHECK-NEXT:   }
// CHECK-NEXT:   func.return
// CHECK-NEXT: }
