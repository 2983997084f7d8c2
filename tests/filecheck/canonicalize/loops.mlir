// RUN: xdsl-opt %s -p compose-slices,canonicalize | filecheck %s
// RUN: xdsl-bufferize check %s -p canonicalize --all-functions
// RUN: xdsl-bufferize check %s -p canonicalize,bufferize --all-functions
// Naming any of our passes turns on the folds that involve no tensor.

// CHECK-LABEL: @unchanged
// CHECK-NEXT: scf.for %i = %lb to %ub step %c {
// CHECK-NEXT: scf.for %j = %lb to %ub step %c {
// CHECK-NEXT: memref.store %f, %m[%lb]
// CHECK: return %t
func.func private @unchanged(%t: tensor<4xf32>, %m: memref<4xf32>, %f: f32, %lb: index, %ub: index, %c: index) -> tensor<4xf32> {
  %r:2 = scf.for %i = %lb to %ub step %c iter_args(%a = %t, %b = %m) -> (tensor<4xf32>, memref<4xf32>) {
    %s = scf.for %j = %lb to %ub step %c iter_args(%d = %b) -> memref<4xf32> {
      memref.store %f, %d[%lb] : memref<4xf32>
      scf.yield %d : memref<4xf32>
    }
    scf.yield %t, %s : tensor<4xf32>, memref<4xf32>
  }
  return %r#0 : tensor<4xf32>
}

// The second tensor feeds only itself. The first is read, and the scalar stays.
// CHECK-LABEL: @unused
// CHECK: iter_args(%a = %t, %n = %f) -> (tensor<4xf32>, f32)
// CHECK-NOT: linalg.fill
// CHECK: return
func.func @unused(%t: tensor<4xf32>, %f: f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %r:3 = scf.for %i = %c0 to %c3 step %c1 iter_args(%a = %t, %b = %t, %n = %f) -> (tensor<4xf32>, tensor<4xf32>, f32) {
    %x = tensor.extract %a[%c1] : tensor<4xf32>
    vector.print %x : f32
    %a1 = tensor.insert %f into %a[%i] : tensor<4xf32>
    %b1 = linalg.fill ins(%x : f32) outs(%b : tensor<4xf32>) -> tensor<4xf32>
    scf.yield %a1, %b1, %n : tensor<4xf32>, tensor<4xf32>, f32
  }
  return
}

// CHECK-LABEL: @unchanged_in_while
// CHECK: scf.while (%i = %c0) : (index) -> index
// CHECK: return %t
func.func @unchanged_in_while(%t: tensor<4xf32>) -> tensor<4xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %r:2 = scf.while (%i = %c0, %a = %t) : (index, tensor<4xf32>) -> (tensor<4xf32>, index) {
    %more = arith.cmpi slt, %i, %c3 : index
    scf.condition(%more) %a, %i : tensor<4xf32>, index
  } do {
  ^bb0(%b: tensor<4xf32>, %j: index):
    %x = tensor.extract %b[%j] : tensor<4xf32>
    vector.print %x : f32
    %next = arith.addi %j, %c1 : index
    scf.yield %next, %b : index, tensor<4xf32>
  }
  return %r#0 : tensor<4xf32>
}

// CHECK-LABEL: @same_on_both_paths
// CHECK-NEXT: return %t
func.func @same_on_both_paths(%t: tensor<4xf32>, %c: i1) -> tensor<4xf32> {
  %r = scf.if %c -> tensor<4xf32> {
    scf.yield %t : tensor<4xf32>
  } else {
    scf.yield %t : tensor<4xf32>
  }
  return %r : tensor<4xf32>
}

// CHECK-LABEL: @short_loops
// CHECK-NOT: scf.
// CHECK: tensor.insert_slice
// CHECK-NOT: scf.
// CHECK: return
func.func @short_loops(%t: tensor<4xf32>, %u: tensor<2xf32>, %f: f32, %n: index) -> (tensor<4xf32>, f32, f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %false = arith.constant false
  %0 = scf.for %i = %n to %n step %c1 iter_args(%a = %t) -> tensor<4xf32> {
    %b = tensor.insert %f into %a[%c0] : tensor<4xf32>
    scf.yield %b : tensor<4xf32>
  }
  %1 = scf.for %i = %c1 to %c2 step %c1 iter_args(%a = %0) -> tensor<4xf32> {
    %b = tensor.insert %f into %a[%i] : tensor<4xf32>
    scf.yield %b : tensor<4xf32>
  }
  %2 = scf.while (%a = %1) : (tensor<4xf32>) -> tensor<4xf32> {
    %b = tensor.insert %f into %a[%c0] : tensor<4xf32>
    scf.condition(%false) %b : tensor<4xf32>
  } do {
  ^bb0(%a: tensor<4xf32>):
    scf.yield %t : tensor<4xf32>
  }
  %3 = scf.forall (%i) = (2) to (3) step (1) shared_outs(%o = %2) -> tensor<4xf32> {
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %u into %o[%i] [2] [1] : tensor<2xf32> into tensor<4xf32>
    }
  }
  %4 = scf.if %false -> tensor<4xf32> {
    scf.yield %t : tensor<4xf32>
  } else {
    scf.yield %3 : tensor<4xf32>
  }
  scf.parallel (%i) = (%c0) to (%c2) step (%c1) {
  }
  %none = scf.parallel (%i, %j) = (%c0, %c2) to (%n, %c2) step (%c1, %c1) init (%f) -> f32 {
    vector.print %f : f32
    scf.reduce(%f : f32) {
    ^bb0(%x: f32, %y: f32):
      %z = arith.addf %x, %y : f32
      scf.reduce.return %z : f32
    }
  }
  %one = scf.parallel (%i) = (%c1) to (%c2) step (%c1) init (%f) -> f32 {
    %v = tensor.extract %t[%i] : tensor<4xf32>
    scf.reduce(%v : f32) {
    ^bb0(%x: f32, %y: f32):
      %z = arith.addf %x, %y : f32
      scf.reduce.return %z : f32
    }
  }
  return %4, %none, %one : tensor<4xf32>, f32, f32
}

// As signed numbers, these bounds would give no iterations.
// CHECK-LABEL: @unsigned_bounds
// CHECK: scf.for unsigned
func.func @unsigned_bounds() {
  %from = arith.constant 126 : i8
  %to = arith.constant 130 : i8
  %step = arith.constant 1 : i8
  scf.for unsigned %i = %from to %to step %step : i8 {
    vector.print %i : i8
  }
  return
}
