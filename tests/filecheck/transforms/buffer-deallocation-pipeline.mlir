// RUN: xdsl-opt -p 'buffer-deallocation-pipeline' %s | filecheck %s

// A buffer is freed right after its last use. A borrowed one is copied to be returned.
func.func @reads(%given: memref<4xf32>, %i: index) -> f32 {
  %own = memref.alloc() : memref<4xf32>
  memref.copy %given, %own : memref<4xf32> to memref<4xf32>
  %x = memref.load %own[%i] : memref<4xf32>
  %y = arith.addf %x, %x : f32
  return %y : f32
}

func.func @returns_argument(%given: memref<4xf32>) -> memref<4xf32> {
  return %given : memref<4xf32>
}

// CHECK:      func.func @reads(%given: memref<4xf32>, %i: index) -> f32 {
// CHECK-NEXT:   %own = memref.alloc() : memref<4xf32>
// CHECK-NEXT:   memref.copy %given, %own : memref<4xf32> to memref<4xf32>
// CHECK-NEXT:   %x = memref.load %own[%i] : memref<4xf32>
// CHECK-NEXT:   memref.dealloc %own : memref<4xf32>
// CHECK-NEXT:   %y = arith.addf %x, %x : f32
// CHECK-NEXT:   func.return %y : f32
// CHECK-NEXT: }

// CHECK:      func.func @returns_argument(%given: memref<4xf32>) -> memref<4xf32> {
// CHECK-NEXT:   %0 = memref.alloc() {alignment = 64 : i64} : memref<4xf32>
// CHECK-NEXT:   memref.copy %given, %0 : memref<4xf32> to memref<4xf32>
// CHECK-NEXT:   func.return %0 : memref<4xf32>
// CHECK-NEXT: }
