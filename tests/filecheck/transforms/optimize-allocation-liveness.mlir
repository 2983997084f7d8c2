// RUN: xdsl-opt -p 'optimize-allocation-liveness' %s | filecheck %s

// The free moves up to the last use.
func.func @late_free(%given: memref<4xf32>, %i: index) -> f32 {
  %m = memref.alloc() : memref<4xf32>
  memref.copy %given, %m : memref<4xf32> to memref<4xf32>
  %x = memref.load %m[%i] : memref<4xf32>
  memref.store %x, %given[%i] : memref<4xf32>
  memref.dealloc %m : memref<4xf32>
  return %x : f32
}

// CHECK:      func.func @late_free(%given: memref<4xf32>, %i: index) -> f32 {
// CHECK-NEXT:   %m = memref.alloc() : memref<4xf32>
// CHECK-NEXT:   memref.copy %given, %m : memref<4xf32> to memref<4xf32>
// CHECK-NEXT:   %x = memref.load %m[%i] : memref<4xf32>
// CHECK-NEXT:   memref.dealloc %m : memref<4xf32>
// CHECK-NEXT:   memref.store %x, %given[%i] : memref<4xf32>
// CHECK-NEXT:   func.return %x : f32
// CHECK-NEXT: }
