// RUN: xdsl-bufferize-opt --convert-linalg-to-loops %s | filecheck %s

// CHECK:       scf.for %[[I:\w+]] =
// CHECK-NEXT:    memref.store %x, %m[%[[I]]]
// CHECK:       memref.copy %m, %n
func.func @f(%m: memref<4xf32>, %n: memref<4xf32>, %x: f32) {
  linalg.fill ins(%x : f32) outs(%m : memref<4xf32>)
  memref.copy %m, %n : memref<4xf32> to memref<4xf32>
  return
}
