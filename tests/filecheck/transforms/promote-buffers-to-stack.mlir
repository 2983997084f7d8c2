// RUN: xdsl-opt -p 'promote-buffers-to-stack' %s | filecheck %s

// Only the small buffer moves to the stack.
func.func @small_and_large(%x: f32) {
  %small = memref.alloc() : memref<4xf32>
  %large = memref.alloc() : memref<4096xf32>
  linalg.fill ins(%x : f32) outs(%small : memref<4xf32>)
  linalg.fill ins(%x : f32) outs(%large : memref<4096xf32>)
  return
}

// CHECK:      func.func @small_and_large(%x: f32) {
// CHECK-NEXT:   %small = memref.alloca() : memref<4xf32>
// CHECK-NEXT:   %large = memref.alloc() : memref<4096xf32>
// CHECK-NEXT:   linalg.fill ins(%x : f32) outs(%small : memref<4xf32>)
// CHECK-NEXT:   linalg.fill ins(%x : f32) outs(%large : memref<4096xf32>)
// CHECK-NEXT:   func.return
// CHECK-NEXT: }
