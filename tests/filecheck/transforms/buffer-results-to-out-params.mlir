// RUN: xdsl-opt -p 'buffer-results-to-out-params{hoist-static-allocs}' %s | filecheck %s

// The caller allocates, and the callee fills that buffer with no copy.
func.func private @make(%x: f32) -> memref<4xf32> {
  %m = memref.alloc() : memref<4xf32>
  linalg.fill ins(%x : f32) outs(%m : memref<4xf32>)
  return %m : memref<4xf32>
}

func.func @caller(%x: f32, %i: index) -> f32 {
  %m = call @make(%x) : (f32) -> memref<4xf32>
  %y = memref.load %m[%i] : memref<4xf32>
  return %y : f32
}

// CHECK:      func.func private @make(%x: f32, %m: memref<4xf32>) {
// CHECK-NEXT:   linalg.fill ins(%x : f32) outs(%m : memref<4xf32>)
// CHECK-NEXT:   func.return
// CHECK-NEXT: }

// CHECK:      func.func @caller(%x: f32, %i: index) -> f32 {
// CHECK-NEXT:   %m = memref.alloc() {alignment = 64 : i64} : memref<4xf32>
// CHECK-NEXT:   func.call @make(%x, %m) : (f32, memref<4xf32>) -> ()
// CHECK-NEXT:   %y = memref.load %m[%i] : memref<4xf32>
// CHECK-NEXT:   func.return %y : f32
// CHECK-NEXT: }
