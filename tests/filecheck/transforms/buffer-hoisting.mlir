// RUN: xdsl-opt -p 'buffer-hoisting' %s | filecheck %s

// The allocation moves above the branch that yields it.
func.func @leaves_branch(%c: i1, %given: memref<4xf32>, %i: index) -> f32 {
  %m = scf.if %c -> memref<4xf32> {
    %own = memref.alloc() : memref<4xf32>
    memref.copy %given, %own : memref<4xf32> to memref<4xf32>
    scf.yield %own : memref<4xf32>
  } else {
    scf.yield %given : memref<4xf32>
  }
  %x = memref.load %m[%i] : memref<4xf32>
  return %x : f32
}

// CHECK:      func.func @leaves_branch(%c: i1, %given: memref<4xf32>, %i: index) -> f32 {
// CHECK-NEXT:   %own = memref.alloc() : memref<4xf32>
// CHECK-NEXT:   %m = scf.if %c -> (memref<4xf32>) {
// CHECK-NEXT:     memref.copy %given, %own : memref<4xf32> to memref<4xf32>
// CHECK-NEXT:     scf.yield %own : memref<4xf32>
// CHECK-NEXT:   } else {
// CHECK-NEXT:     scf.yield %given : memref<4xf32>
// CHECK-NEXT:   }
// CHECK-NEXT:   %x = memref.load %m[%i] : memref<4xf32>
// CHECK-NEXT:   func.return %x : f32
// CHECK-NEXT: }
