// RUN: xdsl-opt %s -p 'outline-parallel-loops' | filecheck %s

// CHECK:      func.call @[[BODY:\w+]]({{.*}}, %x, %m) {parallel}
// CHECK:      scf.forall
// CHECK-NEXT: vector.print
// CHECK:      func.func private @[[BODY]](%[[BEGIN:\w+]]: index, %[[END:\w+]]: index,
// CHECK:      scf.for %{{\w+}} = %[[BEGIN]] to %[[END]]
func.func @clear(%m: memref<?xf32>, %n: index, %x: f32) {
  scf.forall (%i) in (%n) {
    memref.store %x, %m[%i] : memref<?xf32>
  }
  scf.forall (%i) in (%n) {
    vector.print %i : index
  }
  return
}
