// RUN: xdsl-opt %s -p compose-slices,canonicalize | filecheck %s
// RUN: xdsl-bufferize check %s -p canonicalize --all-functions
// Naming any of our passes turns on the folds that involve no tensor.

// CHECK-LABEL: @self_copies
// CHECK: %a = memref.subview %m[0]
// CHECK-NEXT: %c = memref.subview %m[2]
// CHECK-NEXT: memref.copy{{.*}}%a, %c
// CHECK-NEXT: return
func.func @self_copies(%m: memref<4xf32>) {
  %any = memref.cast %m : memref<4xf32> to memref<?xf32>
  memref.copy %m, %any : memref<4xf32> to memref<?xf32>
  %a = memref.subview %m[0] [2] [1] : memref<4xf32> to memref<2xf32, strided<[1]>>
  %b = memref.subview %m[0] [2] [1] : memref<4xf32> to memref<2xf32, strided<[1]>>
  %c = memref.subview %m[2] [2] [1] : memref<4xf32> to memref<2xf32, strided<[1], offset: 2>>
  memref.copy %a, %b : memref<2xf32, strided<[1]>> to memref<2xf32, strided<[1]>>
  memref.copy %a, %c : memref<2xf32, strided<[1]>> to memref<2xf32, strided<[1], offset: 2>>
  return
}

// CHECK-LABEL: @casts
// CHECK-NOT: cast
// CHECK: return %x, %t
func.func @casts(%m: memref<4xf32>, %t: tensor<4xf32>) -> (f32, tensor<4xf32>) {
  %c1 = arith.constant 1 : index
  %0 = memref.cast %m : memref<4xf32> to memref<?xf32, strided<[?], offset: ?>>
  %x = memref.load %0[%c1] : memref<?xf32, strided<[?], offset: ?>>
  %1 = tensor.cast %t : tensor<4xf32> to tensor<?xf32>
  %2 = tensor.cast %1 : tensor<?xf32> to tensor<4xf32>
  return %x, %2 : f32, tensor<4xf32>
}

// CHECK-LABEL: @dead_allocations
// CHECK-NEXT: %read = memref.alloc
// CHECK-NEXT: memref.store
// CHECK-NEXT: memref.load
// CHECK-NEXT: memref.dealloc
// CHECK-NEXT: return
func.func @dead_allocations(%f: f32) -> f32 {
  %unused = memref.alloc() : memref<f32>
  %tensor = bufferization.alloc_tensor() : tensor<4xf32>
  %written = memref.alloca() : memref<f32>
  %copied = memref.alloc() : memref<f32>
  %read = memref.alloc() : memref<f32>
  memref.store %f, %read[] : memref<f32>
  memref.store %f, %written[] : memref<f32>
  memref.copy %written, %copied : memref<f32> to memref<f32>
  %x = memref.load %read[] : memref<f32>
  memref.dealloc %copied : memref<f32>
  memref.dealloc %read : memref<f32>
  return %x : f32
}

// CHECK-LABEL: @subview_of_subview
// CHECK: memref.subview %m[3, 4] [2, 2] [2, 1] : memref<8x8xf32> to memref<2x2xf32, strided<[16, 1], offset: 28>>
// CHECK: memref.subview %mapped[3] [2] [1]
func.func @subview_of_subview(%m: memref<8x8xf32>, %mapped: memref<8xf32, affine_map<(i) -> (i + 1)>>) -> (f32, f32) {
  %c1 = arith.constant 1 : index
  %0 = memref.subview %m[1, 2] [4, 4] [2, 1] : memref<8x8xf32> to memref<4x4xf32, strided<[16, 1], offset: 10>>
  %1 = memref.subview %0[1, 2] [2, 2] [1, 1] : memref<4x4xf32, strided<[16, 1], offset: 10>> to memref<2x2xf32, strided<[16, 1], offset: 28>>
  %x = memref.load %1[%c1, %c1] : memref<2x2xf32, strided<[16, 1], offset: 28>>
  %2 = memref.subview %mapped[1] [6] [1] : memref<8xf32, affine_map<(i) -> (i + 1)>> to memref<6xf32, strided<[1], offset: 2>>
  %3 = memref.subview %2[2] [2] [1] : memref<6xf32, strided<[1], offset: 2>> to memref<2xf32, strided<[1], offset: 4>>
  %y = memref.load %3[%c1] : memref<2xf32, strided<[1], offset: 4>>
  return %x, %y : f32, f32
}
