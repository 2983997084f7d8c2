// RUN: xdsl-opt %s -p lower-linalg-to-loops | filecheck %s --check-prefix LOOPS
// RUN: xdsl-opt %s -p insert-runtime-checks,lower-linalg-to-loops | filecheck %s --check-prefix CHECKS
// RUN: xdsl-opt %s -p 'lower-to-loops{index-bits=32}' | xdsl-opt | filecheck %s --check-prefix FLAT

// The loop over a row goes innermost, and its iterations are independent.
// LOOPS-LABEL: @product
// LOOPS:       scf.for %[[I:\w+]] =
// LOOPS:       scf.for %[[K:\w+]] =
// LOOPS:       scf.for %[[J:\w+]] =
// LOOPS:       memref.load %b[%[[K]], %[[J]]]
// LOOPS:       memref.store {{.*}}, %c[%[[I]], %[[J]]]
// LOOPS-NEXT:  } {independent_iterations}

// Sizes are compared once, before the loops.
// CHECKS-LABEL: @product
// CHECKS:       cf.assert
// CHECKS:       scf.for
// CHECKS-NOT:   cf.assert
// CHECKS:       func.return
func.func @product(%a: memref<?x4xf32>, %b: memref<4x8xf32>, %c: memref<?x8xf32>) {
  linalg.matmul ins(%a, %b : memref<?x4xf32>, memref<4x8xf32>) outs(%c : memref<?x8xf32>)
  return
}

// Only what the type leaves open is passed along, and an index takes four bytes.
// FLAT-LABEL: @element(
// FLAT-SAME:  !ptr_xdsl.ptr, %[[START:\w+]]: !ptr_xdsl.ptr, %{{\w+}}: index) -> index
// FLAT:       %[[BYTES:\w+]] = arith.constant 44 : index
// FLAT-NEXT:  %[[AT:\w+]] = ptr_xdsl.ptradd %[[START]], %[[BYTES]]
func.func @element(%m: memref<?x3xindex, strided<[5, 1], offset: 4>>) -> index {
  %x = affine.load %m[1, 2] : memref<?x3xindex, strided<[5, 1], offset: 4>>
  return %x : index
}
