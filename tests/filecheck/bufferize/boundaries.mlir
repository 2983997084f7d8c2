// RUN: xdsl-opt -p scf-loop-bufferization-preprocessing,one-shot-bufferize %s | filecheck %s
// RUN: xdsl-opt -p 'one-shot-bufferize{bufferize-function-boundaries}' %s | filecheck %s --check-prefix=WHOLE
// RUN: xdsl-opt -p 'one-shot-bufferize{bufferize-function-boundaries test-analysis-only}' %s | filecheck %s --check-prefix=PLAN
// RUN: xdsl-bufferize check %s -p scf-loop-bufferization-preprocessing,one-shot-bufferize

func.func @count(%t: tensor<8xindex>, %n: index) -> tensor<8xindex> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%a = %t) -> tensor<8xindex> {
    %w = tensor.insert %i into %a[%i] : tensor<8xindex>
    scf.yield %w : tensor<8xindex>
  }
  return %r : tensor<8xindex>
}

// The argument stays a tensor, so it is copied once, before the loop.
// CHECK-LABEL: func.func @count(%t: tensor<8xindex>, %n: index) -> tensor<8xindex>
// CHECK:       %[[IN:.*]] = bufferization.to_buffer %t read_only
// CHECK:       memref.copy %[[IN]], %{{.*}} : memref<8xindex, strided<[?], offset: ?>> to memref<8xindex>
// CHECK-NEXT:  scf.for
// CHECK-NEXT:    memref.store %i, %a[%i]
// CHECK-NEXT:    scf.yield %a
// CHECK:       bufferization.to_tensor

// WHOLE-LABEL: func.func @count(%t: memref<8xindex, strided<[?], offset: ?>>, %n: index)
// WHOLE-NOT:   memref.alloc
// WHOLE-NOT:   memref.copy
// WHOLE:       func.return

// PLAN: tensor.insert {{.*}}__inplace_operands_attr__ = ["none", "true", "none"]
// PLAN: func.return {{.*}}__equivalent_func_args__ = [0 : i64]
