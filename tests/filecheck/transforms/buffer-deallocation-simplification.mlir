// RUN: xdsl-opt -p buffer-deallocation-simplification %s | filecheck %s

// CHECK: bufferization.dealloc
func.func @f(%m: memref<f32>, %owned: i1) {
  bufferization.dealloc (%m : memref<f32>) if (%owned)
  return
}
