// Two layers of a network. The 1,024 x 512 tensor between them takes 2 MB, and the
// result 32 kB.
func.func @layers(%x: tensor<1024x16xf32>, %w: tensor<16x512xf32>, %v: tensor<512x8xf32>) -> tensor<1024x8xf32> {
  %zero = arith.constant 0.0 : f32
  %wide = tensor.empty() : tensor<1024x512xf32>
  %wide_zeros = linalg.fill ins(%zero : f32) outs(%wide : tensor<1024x512xf32>) -> tensor<1024x512xf32>
  %sums = linalg.matmul ins(%x, %w : tensor<1024x16xf32>, tensor<16x512xf32>) outs(%wide_zeros : tensor<1024x512xf32>) -> tensor<1024x512xf32>
  %hidden = math.tanh %sums : tensor<1024x512xf32>
  %narrow = tensor.empty() : tensor<1024x8xf32>
  %narrow_zeros = linalg.fill ins(%zero : f32) outs(%narrow : tensor<1024x8xf32>) -> tensor<1024x8xf32>
  %y = linalg.matmul ins(%hidden, %v : tensor<1024x512xf32>, tensor<512x8xf32>) outs(%narrow_zeros : tensor<1024x8xf32>) -> tensor<1024x8xf32>
  return %y : tensor<1024x8xf32>
}
