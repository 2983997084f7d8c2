// RUN: xdsl-opt -p 'convert-bufferization-to-memref' %s | filecheck %s

// A clone is an allocation and a copy. A conditional free is a branch.
func.func @clone_and_free(%m: memref<4xf32>, %c: i1) {
  %copy = bufferization.clone %m : memref<4xf32> to memref<4xf32>
  bufferization.dealloc (%copy : memref<4xf32>) if (%c)
  return
}

// CHECK:      func.func @clone_and_free(%m: memref<4xf32>, %c: i1) {
// CHECK-NEXT:   %copy = memref.alloc() {alignment = 64 : i64} : memref<4xf32>
// CHECK-NEXT:   memref.copy %m, %copy : memref<4xf32> to memref<4xf32>
// CHECK-NEXT:   scf.if %c {
// CHECK-NEXT:     memref.dealloc %copy : memref<4xf32>
// CHECK-NEXT:   }
// CHECK-NEXT:   func.return
// CHECK-NEXT: }
