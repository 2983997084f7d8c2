// RUN: xdsl-opt %s -p expand-composite-ops | filecheck %s

// CHECK-LABEL: func.func @count
// CHECK: scf.parallel (%i) =
// CHECK: %old = memref.load %m[%i]
// CHECK-NEXT: [[NEW:%.*]] = arith.addi %old, %x
// CHECK-NEXT: memref.store [[NEW]], %m[%i]
func.func @count(%m: memref<8xi32>, %x: i32) {
  affine.parallel (%i) = (0) to (8) {
    %old = memref.atomic_rmw addi %x, %m[%i] : (i32, memref<8xi32>) -> i32
  }
  return
}
