// RUN: not xdsl-opt -p one-shot-bufferize %s 2>&1 | filecheck %s
// RUN: xdsl-opt -p bufferize %s | filecheck %s --check-prefix=MOVED
// RUN: xdsl-bufferize check %s

func.func @lagging(%t: tensor<8xf32>, %x: f32, %n: index) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r, %sum = scf.for %i = %c0 to %n step %c1 iter_args(%a = %t, %s = %x) -> (tensor<8xf32>, f32) {
    %new = tensor.insert %s into %a[%i] : tensor<8xf32>
    %old = tensor.extract %a[%i] : tensor<8xf32>
    %next = arith.addf %s, %old : f32
    scf.yield %new, %next : tensor<8xf32>, f32
  }
  return %sum : f32
}

// CHECK:      yield-error.mlir:12:5: error: Yield operand #0 is not equivalent to the corresponding iter bbArg
// CHECK-NEXT: yield-error.mlir:9:12: note: tensor.insert would overwrite %a
// CHECK-NEXT: yield-error.mlir:10:12: note: the later read
// CHECK:      scf-loop-bufferization-preprocessing
// CHECK-NEXT: allow-return-allocs-from-loops
// CHECK-NOT:  Traceback

// MOVED-NOT:  memref.alloc
// MOVED:      memref.load %t[%i]
// MOVED-NEXT: memref.store %s, %t[%i]
// MOVED-NOT:  memref.copy
