// RUN: xdsl-opt %s -p 'insert-runtime-checks' | filecheck %s

// CHECK-LABEL: @element
// CHECK:       %[[FITS:\w+]] = arith.cmpi ult, %i,
// CHECK-NEXT:  cf.assert %[[FITS]], "an index is out of bounds"
// CHECK-NEXT:  memref.load
func.func @element(%m: memref<4xf32>, %i: index) -> f32 {
  %x = memref.load %m[%i] : memref<4xf32>
  return %x : f32
}

// Sizes are compared once, before the op.
// CHECK-LABEL: @product
// CHECK:       cf.assert {{.*}} "the sizes of operand {{.}} of linalg.matmul do not fit the others"
// CHECK:       linalg.matmul
func.func @product(%a: memref<?x4xf32>, %b: memref<4x8xf32>, %c: memref<?x8xf32>) {
  linalg.matmul ins(%a, %b : memref<?x4xf32>, memref<4x8xf32>) outs(%c : memref<?x8xf32>)
  return
}
