// RUN: xdsl-opt %s --print-op-generic | xdsl-opt | xdsl-opt | filecheck %s

// CHECK: func.func private @external(tensor<4xf32> {bufferization.access = "read"}, i1) -> (i1 {my.tag})
func.func private @external(tensor<4xf32> {bufferization.access = "read"}, i1) -> (i1 {my.tag})

// CHECK: func.func @loops({{.*}}) attributes {no_inline} {
func.func @loops(%t: tensor<4xf32> {bufferization.writable = true}, %n: index, %c: i1, %f: f32) attributes {no_inline} {
  // CHECK: func.call @external(%t, %c) {no_inline}
  %r = call @external(%t, %c) {no_inline} : (tensor<4xf32>, i1) -> i1
  // CHECK: scf.forall (%i) = (1) to (%n) step (2) shared_outs(%out = %t) -> (tensor<4xf32>) {
  // CHECK: tensor.parallel_insert_slice %{{.*}} into %out[%i] [1] [1] : tensor<f32> into tensor<4xf32>
  // CHECK: } {mapping = [#gpu.thread<x>]}
  %0 = scf.forall (%i) = (1) to (%n) step (2) shared_outs(%out = %t) -> tensor<4xf32> {
    %one = tensor.from_elements %f : tensor<f32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %one into %out[%i] [1] [1] : tensor<f32> into tensor<4xf32>
    }
  } {mapping = [#gpu.thread<x>]}
  // CHECK: scf.forall (%j, %k) in (2, %n) {
  scf.forall (%j, %k) in (2, %n) {
    // CHECK: affine.max affine_map<(d0)[s0] -> (d0, s0)> (%j)[%k]
    %m = affine.max affine_map<(d0)[s0] -> (d0, s0)>(%j)[%k]
  }
  // CHECK: scf.for unsigned %l = %n to %n step %n
  %1 = scf.for unsigned %l = %n to %n step %n iter_args(%x = %f) -> f32 {
    %y = scf.if %c -> f32 {
      scf.yield %x : f32
    } else {
      scf.yield %f : f32
    } {tag}
    scf.yield %y : f32
  }
  // CHECK: "scf.parallel"(%n, %n, %n, %f, %f)
  %2:2 = scf.parallel (%p) = (%n) to (%n) step (%n) init (%f, %f) -> (f32, f32) {
    scf.reduce(%f, %f : f32, f32) {
    ^bb0(%a: f32, %b: f32):
      scf.reduce.return %a : f32
    }, {
    ^bb0(%a: f32, %b: f32):
      scf.reduce.return %b : f32
    }
  }
  scf.parallel (%p) = (%n) to (%n) step (%n) {
  }
  // CHECK: scf.execute_region no_inline {
  // CHECK-NEXT: cf.br
  // CHECK: scf.yield
  // CHECK-NEXT: } {tag}
  scf.execute_region no_inline {
    cf.br ^next
  ^next:
    scf.yield
  } {tag}
  // CHECK: scf.while () : () -> ()
  scf.while : () -> () {
    scf.condition(%c)
  } do {
    scf.yield
  } attributes {tag}
  // CHECK: case 3 {
  scf.index_switch %n {tag}
  case 3 {
    scf.yield
  }
  default {
  }
  return
}

func.func @branches(%t: tensor<4xf32>, %k: i32, %c: i1) -> tensor<4xf32> {
  cf.assert %c, "must hold"
  cf.switch %k : i32, [
    default: ^a(%t : tensor<4xf32>),
    -1: ^b,
    7: ^a(%t : tensor<4xf32>)
  ] {tag}
^b:
  cf.cond_br %c, ^a(%t : tensor<4xf32>), ^b {tag}
^a(%r: tensor<4xf32>):
  return %r : tensor<4xf32>
}

func.func @indirect(%t: tensor<4xf32>, %c: i1) -> i1 {
  // CHECK: %f = func.constant {my.tag} @external : (tensor<4xf32>, i1) -> i1
  %f = func.constant {my.tag} @external : (tensor<4xf32>, i1) -> i1
  // CHECK: %r = func.call_indirect %f(%t, %c) {my.tag} : (tensor<4xf32>, i1) -> i1
  %r = call_indirect %f(%t, %c) {my.tag} : (tensor<4xf32>, i1) -> i1
  return %r : i1
}
