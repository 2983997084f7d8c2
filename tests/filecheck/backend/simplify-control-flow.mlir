// RUN: xdsl-opt %s -p 'simplify-control-flow' | filecheck %s

// CHECK-LABEL: @clear
// CHECK:       scf.for %[[I:\w+]] = %{{\w+}} to %n
// CHECK-NEXT:  memref.store %x, %m[%[[I]]]
// CHECK-NOT:   scf.forall
func.func @clear(%m: memref<?xf32>, %n: index, %x: f32) {
  scf.forall (%i) in (%n) {
    memref.store %x, %m[%i] : memref<?xf32>
  }
  return
}
