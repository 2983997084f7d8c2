// RUN: xdsl-opt -p 'materialize-aliased-results' %s | filecheck %s

func.func @step(%cache: tensor<8xf32> {tf.aliasing_output = 0 : i32}, %x: f32, %i: index) -> tensor<8xf32> {
  %new = tensor.insert %x into %cache[%i] : tensor<8xf32>
  return %new : tensor<8xf32>
}

// CHECK:      func.func @step(%cache: tensor<8xf32> {tf.aliasing_output = 0 : i32, bufferize.holds_result = 0 : i64}
// CHECK-NEXT:   %new = tensor.insert
// CHECK-NEXT:   %0 = bufferization.materialize_in_destination %new in %cache
// CHECK-NEXT:   func.return %0
