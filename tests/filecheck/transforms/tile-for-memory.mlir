// RUN: xdsl-opt -p 'tile-for-memory{memory-limit=300000}' %S/../../../examples/wide_layer.mlir | filecheck %s

// Both products and the tanh between them share one loop over rows.
// CHECK-LABEL: @layers
// CHECK:       scf.for
// CHECK:         linalg.matmul {{.*}} -> tensor<128x512xf32>
// CHECK:         math.tanh
// CHECK:         linalg.matmul {{.*}} -> tensor<128x8xf32>
// CHECK:         tensor.insert_slice {{.*}} into tensor<1024x8xf32>
// CHECK:       } {bufferize.tiled}
