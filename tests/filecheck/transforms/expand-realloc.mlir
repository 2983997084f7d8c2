// RUN: xdsl-opt -p expand-realloc %s | filecheck %s

// CHECK:       scf.if
// CHECK:         memref.alloc(%n)
// CHECK:         memref.copy
// CHECK-NEXT:    memref.dealloc %m
// CHECK:       else
// CHECK-NEXT:    memref.reinterpret_cast %m
func.func @f(%m: memref<4xf32>, %n: index) -> memref<?xf32> {
  %r = memref.realloc %m(%n) : memref<4xf32> to memref<?xf32>
  return %r : memref<?xf32>
}
