// RUN: xdsl-opt %s -p lower-for-xdsl | filecheck %s

// CHECK-LABEL: @f(%a: memref<8xf32>, %scratch: memref<8xf32> {bufferize.scratch = 64 : i64})
// CHECK: linalg.generic {{.*}} ins(%a : memref<8xf32>) outs(%scratch : memref<8xf32>)
// CHECK-NOT: memref.subview
// CHECK: [[FIVE:%.*]] = arith.constant 5 : index
// CHECK-NEXT: [[AT:%.*]] = arith.addi [[FIVE]], %{{.*}}
func.func @f(%a: memref<8xf32>, %scratch: memref<32xi8> {bufferize.scratch = 64 : i64}) -> f32 {
  %c0 = arith.constant 0 : index
  %t = memref.view %scratch[%c0][] : memref<32xi8> to memref<8xf32>
  memref.copy %a, %t : memref<8xf32> to memref<8xf32>
  %tail = memref.subview %t[5] [3] [1] : memref<8xf32> to memref<3xf32, strided<[1], offset: 5>>
  // CHECK-NEXT: memref.load %scratch[[[AT]]]
  %x = memref.load %tail[%c0] : memref<3xf32, strided<[1], offset: 5>>
  return %x : f32
}
