// RUN: xdsl-opt %s -p 'outline-scalar-kernels{index-bits=32}' | filecheck %s

// The two sums are loaded before the loop, and stored after it. They share the load of %x.
// CHECK:      func.call @__kernel
// CHECK:      func.func private @__kernel
// CHECK:        ptr_xdsl.load
// CHECK:        ptr_xdsl.load
// CHECK:        scf.for
// CHECK-COUNT-3:  ptr_xdsl.load
// CHECK-NOT:      ptr_xdsl.load
// CHECK-NOT:      ptr_xdsl.store
// CHECK:          scf.yield
// CHECK-COUNT-2: ptr_xdsl.store
func.func @product(%w: memref<2x11xi32>, %x: memref<11xi32>, %y: memref<2xi32>) {
  linalg.matvec ins(%w, %x : memref<2x11xi32>, memref<11xi32>) outs(%y : memref<2xi32>)
  return
}
