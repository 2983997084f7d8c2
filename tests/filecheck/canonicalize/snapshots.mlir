// RUN: xdsl-opt %s -p compose-slices,canonicalize | filecheck %s
// RUN: xdsl-bufferize check %s -p canonicalize --all-functions
// RUN: xdsl-bufferize check %s -p canonicalize,bufferize --all-functions
// Naming any of our passes turns on the folds that involve no tensor.

// CHECK-LABEL: @buffer_from_above
// CHECK: scf.for %i = %c0 to %n step %c1 {
// CHECK: %[[RAN:.*]] = arith.cmpi slt, %c0, %n
// CHECK-NEXT: scf.if %[[RAN]]
// CHECK-NEXT: to_tensor %m
// CHECK: else
// CHECK-NEXT: scf.yield %t
func.func private @buffer_from_above(%t: tensor<index>, %m: memref<index>, %n: index) -> tensor<index> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%a = %t) -> tensor<index> {
    memref.store %i, %m[] : memref<index>
    %s = bufferization.to_tensor %m : memref<index> to tensor<index>
    scf.yield %s : tensor<index>
  }
  return %r : tensor<index>
}

// CHECK-LABEL: @main
func.func @main() {
  %c0 = arith.constant 0 : index
  %c3 = arith.constant 3 : index
  %c7 = arith.constant 7 : index
  %t = tensor.from_elements %c7 : tensor<index>
  %m = memref.alloc() : memref<index>
  memref.store %c3, %m[] : memref<index>
  %none = func.call @buffer_from_above(%t, %m, %c0) : (tensor<index>, memref<index>, index) -> tensor<index>
  %some = func.call @buffer_from_above(%t, %m, %c3) : (tensor<index>, memref<index>, index) -> tensor<index>
  %x = tensor.extract %none[] : tensor<index>
  %y = tensor.extract %some[] : tensor<index>
  vector.print %x : index
  vector.print %y : index
  return
}

// The first loop surely runs. In the second, a store follows the snapshot.
// CHECK-LABEL: @known_iterations
// CHECK: scf.for %i = %c0 to %c3 step %c1 {
// CHECK-NOT: scf.if
// CHECK: iter_args
func.func @known_iterations(%t: tensor<index>, %m: memref<index>) -> (tensor<index>, tensor<index>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %0 = scf.for %i = %c0 to %c3 step %c1 iter_args(%a = %t) -> tensor<index> {
    memref.store %i, %m[] : memref<index>
    %s = bufferization.to_tensor %m : memref<index> to tensor<index>
    scf.yield %s : tensor<index>
  }
  %1 = scf.for %j = %c0 to %c3 step %c1 iter_args(%a = %t) -> tensor<index> {
    %s = bufferization.to_tensor %m : memref<index> to tensor<index>
    memref.store %j, %m[] : memref<index>
    scf.yield %s : tensor<index>
  }
  return %0, %1 : tensor<index>, tensor<index>
}

// CHECK-LABEL: @own_buffer
// CHECK: to_buffer %t
// CHECK-NOT: iter_args
// CHECK: return
func.func @own_buffer(%t: tensor<4xindex>, %m: memref<index>) -> (tensor<4xindex>, tensor<index>, tensor<4xindex>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %first = bufferization.to_tensor %m : memref<index> to tensor<index>
  %r:2 = scf.for %i = %c0 to %c3 step %c1 iter_args(%a = %t, %b = %first) -> (tensor<4xindex>, tensor<index>) {
    %own = bufferization.to_buffer %a : tensor<4xindex> to memref<4xindex>
    memref.store %i, %m[] : memref<index>
    %before = tensor.extract %b[] : tensor<index>
    %s = bufferization.to_tensor %m : memref<index> to tensor<index>
    memref.store %before, %own[%i] : memref<4xindex>
    %next = bufferization.to_tensor %own : memref<4xindex> to tensor<4xindex>
    scf.yield %next, %s : tensor<4xindex>, tensor<index>
  }
  return %r#0, %r#1, %t : tensor<4xindex>, tensor<index>, tensor<4xindex>
}

// CHECK-LABEL: @round_trip_of_a_tensor
// CHECK: %after = bufferization.to_tensor
// CHECK-NEXT: return %t, %after
func.func @round_trip_of_a_tensor(%t: tensor<f32>, %f: f32) -> (tensor<f32>, tensor<f32>) {
  %m = bufferization.to_buffer %t : tensor<f32> to memref<f32>
  %before = bufferization.to_tensor %m : memref<f32> to tensor<f32>
  memref.store %f, %m[] : memref<f32>
  %after = bufferization.to_tensor %m : memref<f32> to tensor<f32>
  return %before, %after : tensor<f32>, tensor<f32>
}

// CHECK-LABEL: @write_on_the_iteration_before
// CHECK: to_tensor
func.func @write_on_the_iteration_before(%t: tensor<index>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %m = bufferization.to_buffer %t : tensor<index> to memref<index>
  scf.for %i = %c0 to %c3 step %c1 {
    %s = bufferization.to_tensor %m : memref<index> to tensor<index>
    %x = tensor.extract %s[] : tensor<index>
    vector.print %x : index
    memref.store %i, %m[] : memref<index>
  }
  return
}

// CHECK-LABEL: @round_trip_of_a_buffer
// CHECK-NEXT: %x = memref.load %m[]
// CHECK: %written = bufferization.to_buffer
// CHECK: %stale = bufferization.to_buffer
func.func @round_trip_of_a_buffer(%m: memref<f32>, %f: f32) -> (f32, f32, f32) {
  %0 = bufferization.to_tensor %m : memref<f32> to tensor<f32>
  %same = bufferization.to_buffer %0 : tensor<f32> to memref<f32, strided<[], offset: ?>>
  %x = memref.load %same[] : memref<f32, strided<[], offset: ?>>
  %1 = bufferization.to_tensor %m : memref<f32> to tensor<f32>
  %written = bufferization.to_buffer %1 : tensor<f32> to memref<f32>
  memref.store %f, %written[] : memref<f32>
  %y = memref.load %m[] : memref<f32>
  %2 = bufferization.to_tensor %m : memref<f32> to tensor<f32>
  %stale = bufferization.to_buffer %2 read_only : tensor<f32> to memref<f32>
  memref.store %f, %m[] : memref<f32>
  %z = memref.load %stale[] : memref<f32>
  return %x, %y, %z : f32, f32, f32
}
