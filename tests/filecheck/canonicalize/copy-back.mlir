// RUN: xdsl-opt %s -p 'scf-loop-bufferization-preprocessing,one-shot-bufferize{bufferize-function-boundaries function-boundary-type-conversion=identity-layout-map},canonicalize' | filecheck %s
// RUN: xdsl-opt %s -p bufferize | filecheck %s --check-prefix=BUFFERIZE

// CHECK: scf.for %i = %from to %to step %by {
// CHECK-NEXT: %next = memref.alloc
// CHECK-NEXT: memref.copy %start, %next
// CHECK-NEXT: memref.store %v, %next[%i]
// CHECK-NEXT: memref.load %start[%from]
// CHECK-NEXT: vector.print
// CHECK-NEXT: memref.copy %next, %start
// CHECK-NEXT: }
// CHECK-NEXT: memref.load %start[%by]

// BUFFERIZE: scf.for %i = %from to %to step %by {
func.func @old_value_read_late(%start: tensor<6xi32>, %v: i32, %from: index, %to: index, %by: index) -> i32 {
  %end = scf.for %i = %from to %to step %by iter_args(%now = %start) -> tensor<6xi32> {
    %next = tensor.insert %v into %now[%i] : tensor<6xi32>
    %was = tensor.extract %now[%from] : tensor<6xi32>
    vector.print %was : i32
    scf.yield %next : tensor<6xi32>
  }
  %x = tensor.extract %end[%by] : tensor<6xi32>
  return %x : i32
}
