// RUN: xdsl-opt %s -p 'check-narrow-indices' | filecheck %s

// CHECK:      cf.assert {{.*}}2 GiB
// CHECK:      memref.alloc
func.func @make(%n: index) -> memref<?xf32> {
  %m = memref.alloc(%n) : memref<?xf32>
  return %m : memref<?xf32>
}
