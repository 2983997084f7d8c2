// RUN: xdsl-opt %s -p 'lower-linalg-to-loops' | filecheck %s

// The loop over a row goes innermost, and its iterations are independent.
// CHECK-LABEL: @product
// CHECK:       scf.for %[[I:\w+]] =
// CHECK:       scf.for %[[K:\w+]] =
// CHECK:       scf.for %[[J:\w+]] =
// CHECK:       memref.load %b[%[[K]], %[[J]]]
// CHECK:       memref.store {{.*}}, %c[%[[I]], %[[J]]]
// CHECK-NEXT:  } {independent_iterations}
func.func @product(%a: memref<?x4xf32>, %b: memref<4x8xf32>, %n: index) {
  %c = memref.alloc(%n) : memref<?x8xf32>
  linalg.matmul ins(%a, %b : memref<?x4xf32>, memref<4x8xf32>) outs(%c : memref<?x8xf32>)
  return
}

// Arguments may overlap, so these loops keep their order, and get no mark.
// CHECK-LABEL: @unproven
// CHECK:       scf.for %[[I:\w+]] =
// CHECK:       scf.for %[[J:\w+]] =
// CHECK:       scf.for %[[K:\w+]] =
// CHECK:       memref.load %b[%[[K]], %[[J]]]
// CHECK-NOT:   independent_iterations
func.func @unproven(%a: memref<?x4xf32>, %b: memref<4x8xf32>, %c: memref<?x8xf32>) {
  linalg.matmul ins(%a, %b : memref<?x4xf32>, memref<4x8xf32>) outs(%c : memref<?x8xf32>)
  return
}
