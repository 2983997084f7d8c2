// RUN: xdsl-opt -p bufferization-lower-deallocations %s | filecheck %s

// CHECK: scf.if %owned
// CHECK: memref.dealloc
func.func @f(%m: memref<f32>, %owned: i1) {
  bufferization.dealloc (%m : memref<f32>) if (%owned)
  return
}
