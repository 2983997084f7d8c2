// RUN: xdsl-opt %s -p 'lower-unranked-memrefs' | filecheck %s

// CHECK:      @rank(%[[RANK:\w+]]: index, %{{\w+}}: memref<?x?x?x?x?x?x?x?xf32, strided
// CHECK-NEXT: return %[[RANK]]
func.func @rank(%m: memref<*xf32>) -> index {
  %r = memref.rank %m : memref<*xf32>
  return %r : index
}
