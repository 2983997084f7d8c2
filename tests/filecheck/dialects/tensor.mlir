// RUN: xdsl-opt %s --print-op-generic | xdsl-opt | xdsl-opt | filecheck %s

func.func @new_ops(%t: tensor<4x4xf32>, %u: tensor<*xf32>, %n: index, %at: tensor<3x1xindex>) {
  // CHECK: tensor.generate %n {
  // CHECK: } : tensor<?x2xindex>
  %0 = tensor.generate %n {
  ^bb0(%i: index, %j: index):
    tensor.yield %j : index
  } : tensor<?x2xindex>
  // CHECK: tensor.rank %u : tensor<*xf32>
  %1 = tensor.rank %u : tensor<*xf32>
  // CHECK: tensor.bitcast %t : tensor<4x4xf32> to tensor<4x4xi32>
  %2 = tensor.bitcast %t : tensor<4x4xf32> to tensor<4x4xi32>
  // CHECK: tensor.gather %t[%at] gather_dims([0]) unique
  %3 = tensor.gather %t[%at] gather_dims([0]) unique : (tensor<4x4xf32>, tensor<3x1xindex>) -> tensor<3x4xf32>
  // CHECK: tensor.scatter %{{.*}} into %t[%at] scatter_dims([0]) unique
  %4 = tensor.scatter %3 into %t[%at] scatter_dims([0]) unique : (tensor<3x4xf32>, tensor<4x4xf32>, tensor<3x1xindex>) -> tensor<4x4xf32>
  return
}

func.func @stock_ops(%t: tensor<?xf32>, %s: tensor<f32>, %shape: tensor<2xindex>, %any: tensor<?xindex>, %n: index, %f: f32) {
  // CHECK: tensor.empty(%n) {tag} : tensor<?xf32>
  %0 = tensor.empty(%n) {tag} : tensor<?xf32>
  // CHECK: tensor.reshape %t(%shape) {tag} : (tensor<?xf32>, tensor<2xindex>) -> tensor<2x3xf32>
  %1 = tensor.reshape %t(%shape) {tag} : (tensor<?xf32>, tensor<2xindex>) -> tensor<2x3xf32>
  // CHECK: -> tensor<*xf32>
  %2 = tensor.reshape %t(%any) : (tensor<?xf32>, tensor<?xindex>) -> tensor<*xf32>
  // CHECK: tensor.expand_shape %s [] output_shape [1, 1]
  %3 = tensor.expand_shape %s [] output_shape [1, 1] : tensor<f32> into tensor<1x1xf32>
  // CHECK: } : tensor<?xf32> to tensor<9xf32>
  %4 = tensor.pad %t nofold low[%n] high[1] {
  ^bb0(%i: index):
    tensor.yield %f : f32
  } : tensor<?xf32> to tensor<9xf32>
  %5 = tensor.dim {tag} %t, %n : tensor<?xf32>
  %6 = tensor.cast %t {tag} : tensor<?xf32> to tensor<3xf32>
  %7 = tensor.splat %f[%n] {tag} : tensor<?xf32>
  %8 = tensor.concat dim(0) %t, %t {tag} : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
  %9 = tensor.from_elements : tensor<0xf32>
  %10 = tensor.collapse_shape %3 [] {tag} : tensor<1x1xf32> into tensor<f32>
  return
}

func.func @buffers(%m: memref<4xf32, strided<[?], offset: ?>, 1>, %t: tensor<4xf32>, %d: tensor<?xf32>, %c: i1, %n: index) {
  // CHECK: bufferization.to_tensor %m restrict writable {tag} : memref<4xf32, strided<[?], offset: ?>, 1
  %0 = bufferization.to_tensor %m restrict writable {tag} : memref<4xf32, strided<[?], offset: ?>, 1> to tensor<4xf32>
  // CHECK: bufferization.to_buffer %t read_only {tag} : tensor<4xf32> to memref<4xf32, strided<[?], offset: ?>>
  %1 = bufferization.to_buffer %t read_only {tag} : tensor<4xf32> to memref<4xf32, strided<[?], offset: ?>>
  // CHECK: bufferization.alloc_tensor() copy(%t) {memory_space = 1 : i64}
  %2 = bufferization.alloc_tensor() copy(%t) {memory_space = 1 : i64} : tensor<4xf32>
  %3 = bufferization.alloc_tensor(%n) size_hint = %n : tensor<?xf32>
  // CHECK: bufferization.materialize_in_destination %t in restrict writable %m
  bufferization.materialize_in_destination %t in restrict writable %m : (tensor<4xf32>, memref<4xf32, strided<[?], offset: ?>, 1>) -> ()
  // CHECK: (tensor<4xf32>, tensor<?xf32>) -> tensor<?xf32>
  %4 = bufferization.materialize_in_destination %t in %d : (tensor<4xf32>, tensor<?xf32>) -> tensor<?xf32>
  %5 = bufferization.clone %1 : memref<4xf32, strided<[?], offset: ?>> to memref<4xf32, strided<[?], offset: ?>>
  // CHECK: bufferization.dealloc (%{{.*}}) if (%c) retain (%m : memref
  %6 = bufferization.dealloc (%5 : memref<4xf32, strided<[?], offset: ?>>) if (%c) retain (%m : memref<4xf32, strided<[?], offset: ?>, 1>)
  // CHECK: bufferization.dealloc_tensor
  bufferization.dealloc_tensor %2 : tensor<4xf32>
  return
}
