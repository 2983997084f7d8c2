// RUN: xdsl-opt %s -p merge-size-arithmetic | filecheck %s

// What a branch computes is not there after it.
// CHECK:      %n = memref.dim
// CHECK-NEXT: scf.if
// CHECK-NEXT:   %a = arith.muli %n, %n
// CHECK:      %b = arith.muli %n, %n
// CHECK-NEXT: func.return %b, %b
func.func @f(%m: memref<?xindex>, %c: i1, %i: index) -> (index, index) {
  %n = memref.dim %m, %i : memref<?xindex>
  scf.if %c {
    %again = memref.dim %m, %i : memref<?xindex>
    %a = arith.muli %n, %again : index
    memref.store %a, %m[%i] : memref<?xindex>
  }
  %b = arith.muli %n, %n : index
  %d = arith.muli %n, %n : index
  return %b, %d : index, index
}
