// RUN: xdsl-opt %s -p canonicalize,cse | filecheck %s

// CHECK-LABEL: @pads_across_a_store
// CHECK: tensor.pad
// CHECK: memref.store
// CHECK: tensor.pad
func.func @pads_across_a_store(%t: tensor<2xf32>, %m: memref<f32>, %f: f32) -> (tensor<3xf32>, tensor<3xf32>) {
  %0 = tensor.pad %t low[1] high[0] {
  ^bb0(%i: index):
    %x = memref.load %m[] : memref<f32>
    tensor.yield %x : f32
  } : tensor<2xf32> to tensor<3xf32>
  memref.store %f, %m[] : memref<f32>
  %1 = tensor.pad %t low[1] high[0] {
  ^bb0(%i: index):
    %x = memref.load %m[] : memref<f32>
    tensor.yield %x : f32
  } : tensor<2xf32> to tensor<3xf32>
  return %0, %1 : tensor<3xf32>, tensor<3xf32>
}

// CHECK-LABEL: @bodies_that_differ_in_a_type
// CHECK: index to i8
// CHECK: index to i16
func.func @bodies_that_differ_in_a_type() -> (tensor<300xf32>, tensor<300xf32>) {
  %0 = tensor.generate {
  ^bb0(%i: index):
    %n = arith.index_cast %i : index to i8
    %x = arith.sitofp %n : i8 to f32
    tensor.yield %x : f32
  } : tensor<300xf32>
  %1 = tensor.generate {
  ^bb0(%i: index):
    %n = arith.index_cast %i : index to i16
    %x = arith.sitofp %n : i16 to f32
    tensor.yield %x : f32
  } : tensor<300xf32>
  return %0, %1 : tensor<300xf32>, tensor<300xf32>
}

// CHECK-LABEL: @compared_with_itself
// CHECK-NEXT: arith.constant true
// CHECK-NEXT: arith.cmpi eq, %v, %v : vector<2xi32>
func.func @compared_with_itself(%s: i32, %v: vector<2xi32>) -> (i1, vector<2xi1>) {
  %0 = arith.cmpi eq, %s, %s : i32
  %1 = arith.cmpi eq, %v, %v : vector<2xi32>
  return %0, %1 : i1, vector<2xi1>
}

// An op on memrefs stays, and an unused one on tensors goes.
// CHECK-LABEL: @effects
// CHECK-NEXT: linalg.div ins(%m, %m
// CHECK-NEXT: linalg.softmax
// CHECK-NEXT: return
func.func @effects(%t: tensor<2xf32>, %m: memref<2xf32>) {
  %0 = linalg.div ins(%t, %t : tensor<2xf32>, tensor<2xf32>) outs(%t : tensor<2xf32>) -> tensor<2xf32>
  linalg.div ins(%m, %m : memref<2xf32>, memref<2xf32>) outs(%m : memref<2xf32>)
  linalg.softmax dimension(0) ins(%m : memref<2xf32>) outs(%m : memref<2xf32>)
  return
}
