// RUN: xdsl-opt %s -p lower-front-end-ops | filecheck %s

// CHECK-LABEL: @totals
// CHECK:       scf.for %[[I:\w+]] = {{.*}} iter_args(%[[TOTAL:\w+]] =
// CHECK-NEXT:  %[[X:\w+]] = memref.load %a[%[[I]]]
// CHECK-NEXT:  %[[NEW:\w+]] = arith.addf %[[TOTAL]], %[[X]]
// CHECK-NEXT:  memref.store %[[NEW]], %b[%[[I]]]
// CHECK-NOT:   tm_tensor
func.func @totals(%a: memref<8xf32>, %b: memref<8xf32>, %last: memref<f32>) {
  tm_tensor.scan dimension(0) inclusive(true) ins(%a : memref<8xf32>) outs(%b, %last : memref<8xf32>, memref<f32>) {
  ^bb0(%x: f32, %y: f32):
    %sum = arith.addf %x, %y : f32
    tm_tensor.yield %sum : f32
  }
  return
}
