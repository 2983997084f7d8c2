// RUN: xdsl-opt %s -p 'lower-memrefs-to-pointers' | filecheck %s

// CHECK-LABEL: @element(
// CHECK-SAME:  !ptr_xdsl.ptr, %[[START:\w+]]: !ptr_xdsl.ptr, %{{\w+}}: index, %[[I:\w+]]: index)
// CHECK-SAME:  memref_signature = (memref<?xf32>, index) -> f32
// CHECK:       %[[BYTES:\w+]] = arith.muli %[[I]]
// CHECK-NEXT:  %[[AT:\w+]] = ptr_xdsl.ptradd %[[START]], %[[BYTES]]
// CHECK-NEXT:  ptr_xdsl.load %[[AT]]
func.func @element(%m: memref<?xf32>, %i: index) -> f32 {
  %x = memref.load %m[%i] : memref<?xf32>
  return %x : f32
}
