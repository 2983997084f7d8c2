// RUN: xdsl-opt %s -p 'lower-to-llvm' | filecheck %s

// CHECK:     llvm.func internal @xb.body.copy(
// CHECK:     %[[X:\w+]] = llvm.load
// CHECK:     llvm.store %[[X]]
// CHECK:     llvm.cond_br
// CHECK-NOT: memref.
func.func @copy(%a: memref<4xf32>, %b: memref<4xf32>) {
  memref.copy %a, %b : memref<4xf32> to memref<4xf32>
  return
}
