// RUN: xdsl-opt -p convert-tensor-to-linalg %s | filecheck %s

// CHECK:       %[[F:\w+]] = linalg.fill ins(%x : f32)
// CHECK-NEXT:  tensor.insert_slice %t into %[[F]][1] [4] [1]
func.func @f(%t: tensor<4xf32>, %x: f32) -> tensor<6xf32> {
  %r = tensor.pad %t low[1] high[1] {
  ^bb0(%i: index):
    tensor.yield %x : f32
  } : tensor<4xf32> to tensor<6xf32>
  return %r : tensor<6xf32>
}
