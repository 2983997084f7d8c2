// RUN: xdsl-opt -p 'drop-equivalent-buffer-results' %s | filecheck %s

// The caller uses its own argument in place of the result.
func.func private @update(%m: memref<4xf32>, %x: f32) -> memref<4xf32> {
  linalg.fill ins(%x : f32) outs(%m : memref<4xf32>)
  return %m : memref<4xf32>
}

func.func @caller(%m: memref<4xf32>, %x: f32, %i: index) -> f32 {
  %same = call @update(%m, %x) : (memref<4xf32>, f32) -> memref<4xf32>
  %y = memref.load %same[%i] : memref<4xf32>
  return %y : f32
}

// CHECK:      func.func private @update(%m: memref<4xf32>, %x: f32) {
// CHECK-NEXT:   linalg.fill ins(%x : f32) outs(%m : memref<4xf32>)
// CHECK-NEXT:   func.return
// CHECK-NEXT: }

// CHECK:      func.func @caller(%m: memref<4xf32>, %x: f32, %i: index) -> f32 {
// CHECK-NEXT:   func.call @update(%m, %x) : (memref<4xf32>, f32) -> ()
// CHECK-NEXT:   %y = memref.load %m[%i] : memref<4xf32>
// CHECK-NEXT:   func.return %y : f32
// CHECK-NEXT: }
