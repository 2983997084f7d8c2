// RUN: xdsl-opt -p 'forward-unchanged-buffers' %s | filecheck %s

// The loop need not carry a memref that it only passes on.
func.func @same(%m: memref<4xf32>, %x: f32, %from: index, %to: index, %step: index) -> f32 {
  %last = scf.for %i = %from to %to step %step iter_args(%carried = %m) -> memref<4xf32> {
    memref.store %x, %carried[%i] : memref<4xf32>
    scf.yield %carried : memref<4xf32>
  }
  %y = memref.load %last[%from] : memref<4xf32>
  return %y : f32
}

// CHECK:      func.func @same(%m: memref<4xf32>, %x: f32, %from: index, %to: index, %step: index) -> f32 {
// CHECK-NEXT:   scf.for %i = %from to %to step %step {
// CHECK-NEXT:     memref.store %x, %m[%i] : memref<4xf32>
// CHECK-NEXT:   }
// CHECK-NEXT:   %y = memref.load %m[%from] : memref<4xf32>
// CHECK-NEXT:   func.return %y : f32
// CHECK-NEXT: }
