// RUN: xdsl-opt %s -p 'lower-to-loops{index-bits=32}' | xdsl-opt | filecheck %s

// Only what the type leaves open is passed along, and an index takes four bytes.
// CHECK-LABEL: @element(
// CHECK-SAME:  !ptr_xdsl.ptr, %[[START:\w+]]: !ptr_xdsl.ptr, %{{\w+}}: index) -> index
// CHECK:       %[[BYTES:\w+]] = arith.constant 44 : index
// CHECK-NEXT:  %[[AT:\w+]] = ptr_xdsl.ptradd %[[START]], %[[BYTES]]
func.func @element(%m: memref<?x3xindex, strided<[5, 1], offset: 4>>) -> index {
  %x = affine.load %m[1, 2] : memref<?x3xindex, strided<[5, 1], offset: 4>>
  return %x : index
}
