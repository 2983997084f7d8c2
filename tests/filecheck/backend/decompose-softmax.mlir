// RUN: xdsl-opt %s -p 'decompose-softmax' | filecheck %s

// CHECK: %[[ROWS:\w+]] = memref.alloc() {{.*}} : memref<4xf32>
// CHECK: arith.maximumf
// CHECK: math.exp
// CHECK: arith.addf
// CHECK: arith.divf
// CHECK: memref.dealloc %[[ROWS]]
func.func @f(%x: memref<4x8xf32>, %y: memref<4x8xf32>) {
  linalg.softmax dimension(1) ins(%x : memref<4x8xf32>) outs(%y : memref<4x8xf32>)
  return
}
