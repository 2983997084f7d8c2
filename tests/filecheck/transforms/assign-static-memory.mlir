// RUN: xdsl-opt -p 'assign-static-memory' %s | filecheck %s

// The result is computed in a new argument, and each memory space gets its scratch.
func.func @f(%in: memref<8xf32>) -> memref<8xf32> {
  %near = memref.alloc() : memref<8xf32, "L1">
  memref.copy %in, %near : memref<8xf32> to memref<8xf32, "L1">
  %far = memref.alloc() : memref<8xf32>
  memref.copy %near, %far : memref<8xf32, "L1"> to memref<8xf32>
  %out = memref.alloc() : memref<8xf32>
  memref.copy %far, %out : memref<8xf32> to memref<8xf32>
  return %out : memref<8xf32>
}

// CHECK:      func.func @f(%in: memref<8xf32>, %[[OUT:\w+]]: memref<8xf32> {bufferize.result = 0 : i64}, %scratch: memref<32xi8> {bufferize.scratch = 64 : i64}, %scratch_1: memref<32xi8, "L1"> {bufferize.scratch = 64 : i64}) {
// CHECK-NOT:    memref.alloc
// CHECK:        %near = memref.view %scratch_1
// CHECK:        %far = memref.view %scratch[
// CHECK-NOT:    memref.alloc
// CHECK:        memref.copy %far, %[[OUT]]
// CHECK-NEXT:   func.return
