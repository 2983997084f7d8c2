// RUN: xdsl-opt -p ownership-based-buffer-deallocation %s | filecheck %s

// CHECK:       memref.store
// CHECK-NEXT:  memref.dealloc %m
func.func @f(%x: f32) {
  %m = memref.alloc() : memref<f32>
  memref.store %x, %m[] : memref<f32>
  return
}
