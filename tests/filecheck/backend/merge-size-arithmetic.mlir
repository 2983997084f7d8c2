// RUN: xdsl-opt %s -p merge-size-arithmetic | filecheck %s

// A product leaves its branch and is shared. A division may trap, so it stays there.
// CHECK:      %n = memref.dim
// CHECK-NEXT: %a = arith.muli %n, %n
// CHECK-NEXT: scf.if
// CHECK-NEXT:   %q = arith.divui %a, %n
// CHECK:      %r = arith.divui %a, %n
// CHECK-NEXT: func.return %a, %r
func.func @f(%m: memref<?xindex>, %c: i1, %i: index) -> (index, index) {
  %n = memref.dim %m, %i : memref<?xindex>
  scf.if %c {
    %again = memref.dim %m, %i : memref<?xindex>
    %a = arith.muli %n, %again : index
    %q = arith.divui %a, %n : index
    memref.store %q, %m[%i] : memref<?xindex>
  }
  %b = arith.muli %n, %n : index
  %r = arith.divui %b, %n : index
  return %b, %r : index, index
}
