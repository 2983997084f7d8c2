// RUN: xdsl-opt -p 'one-shot-bufferize{bufferize-function-boundaries function-boundary-type-conversion=identity-layout-map}' %s | filecheck %s

// A write is in place, unless the old contents are read later.
func.func @in_place(%t: tensor<4xf32>, %x: f32, %i: index) -> tensor<4xf32> {
  %new = tensor.insert %x into %t[%i] : tensor<4xf32>
  return %new : tensor<4xf32>
}

func.func @conflict(%t: tensor<4xf32>, %x: f32, %i: index) -> (tensor<4xf32>, f32) {
  %new = tensor.insert %x into %t[%i] : tensor<4xf32>
  %old = tensor.extract %t[%i] : tensor<4xf32>
  return %new, %old : tensor<4xf32>, f32
}

// CHECK:      func.func @in_place(%t: memref<4xf32>, %x: f32, %i: index) -> memref<4xf32> {
// CHECK-NEXT:   memref.store %x, %t[%i] : memref<4xf32>
// CHECK-NEXT:   func.return %t : memref<4xf32>
// CHECK-NEXT: }

// CHECK:      func.func @conflict(%t: memref<4xf32>, %x: f32, %i: index) -> (memref<4xf32>, f32) {
// CHECK-NEXT:   %new = memref.alloc() {alignment = 64 : i64} : memref<4xf32>
// CHECK-NEXT:   memref.copy %t, %new : memref<4xf32> to memref<4xf32>
// CHECK-NEXT:   memref.store %x, %new[%i] : memref<4xf32>
// CHECK-NEXT:   %old = memref.load %t[%i] : memref<4xf32>
// CHECK-NEXT:   func.return %new, %old : memref<4xf32>, f32
// CHECK-NEXT: }
