// EXPECT: 2.317392e+01
// A @ B @ C + A, fused into tiles of 8 rows by MLIR 22.
module {
  func.func @kernel(%arg0: tensor<32x32xf32>, %arg1: tensor<32x32xf32>, %arg2: tensor<32x32xf32>) -> tensor<32x32xf32> {
    %c8 = arith.constant 8 : index
    %c32 = arith.constant 32 : index
    %c0 = arith.constant 0 : index
    %cst = arith.constant 0.000000e+00 : f32
    %0 = tensor.empty() : tensor<32x32xf32>
    %1 = scf.for %arg3 = %c0 to %c32 step %c8 iter_args(%arg4 = %0) -> (tensor<32x32xf32>) {
      %extracted_slice = tensor.extract_slice %arg0[%arg3, 0] [8, 32] [1, 1] : tensor<32x32xf32> to tensor<8x32xf32>
      %extracted_slice_0 = tensor.extract_slice %0[%arg3, 0] [8, 32] [1, 1] : tensor<32x32xf32> to tensor<8x32xf32>
      %2 = linalg.fill ins(%cst : f32) outs(%extracted_slice_0 : tensor<8x32xf32>) -> tensor<8x32xf32>
      %3 = linalg.matmul ins(%extracted_slice, %arg1 : tensor<8x32xf32>, tensor<32x32xf32>) outs(%2 : tensor<8x32xf32>) -> tensor<8x32xf32>
      %4 = linalg.matmul ins(%3, %arg2 : tensor<8x32xf32>, tensor<32x32xf32>) outs(%2 : tensor<8x32xf32>) -> tensor<8x32xf32>
      %extracted_slice_1 = tensor.extract_slice %arg4[%arg3, 0] [8, 32] [1, 1] : tensor<32x32xf32> to tensor<8x32xf32>
      %5 = linalg.add ins(%4, %extracted_slice : tensor<8x32xf32>, tensor<8x32xf32>) outs(%extracted_slice_1 : tensor<8x32xf32>) -> tensor<8x32xf32>
      %inserted_slice = tensor.insert_slice %5 into %arg4[%arg3, 0] [8, 32] [1, 1] : tensor<8x32xf32> into tensor<32x32xf32>
      scf.yield %inserted_slice : tensor<32x32xf32>
    }
    return %1 : tensor<32x32xf32>
  }
  func.func private @noise(%i: index) -> f32 {
    %modulus = arith.constant 103 : i32
    %scale = arith.constant 103.0 : f32
    %half = arith.constant 0.5 : f32
    %n = arith.index_cast %i : index to i32
    %square = arith.muli %n, %n : i32
    %rest = arith.remui %square, %modulus : i32
    %float = arith.sitofp %rest : i32 to f32
    %unit = arith.divf %float, %scale : f32
    %noise = arith.subf %unit, %half : f32
    return %noise : f32
  }
  func.func @main() {
    %zero = arith.constant dense<0.0> : tensor<f32>
    %e0 = tensor.empty() : tensor<32x32xf32>
    %in0 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} outs(%e0 : tensor<32x32xf32>) {
    ^bb0(%out: f32):
      %d0 = linalg.index 0 : index
      %d1 = linalg.index 1 : index
      %i = affine.apply affine_map<(d0, d1) -> (d0 * 32 + d1 * 1 + 0)>(%d0, %d1)
      %noise = func.call @noise(%i) : (index) -> f32
      linalg.yield %noise : f32
    } -> tensor<32x32xf32>
    %e1 = tensor.empty() : tensor<32x32xf32>
    %in1 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} outs(%e1 : tensor<32x32xf32>) {
    ^bb0(%out: f32):
      %d0 = linalg.index 0 : index
      %d1 = linalg.index 1 : index
      %i = affine.apply affine_map<(d0, d1) -> (d0 * 32 + d1 * 1 + 31)>(%d0, %d1)
      %noise = func.call @noise(%i) : (index) -> f32
      linalg.yield %noise : f32
    } -> tensor<32x32xf32>
    %e2 = tensor.empty() : tensor<32x32xf32>
    %in2 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} outs(%e2 : tensor<32x32xf32>) {
    ^bb0(%out: f32):
      %d0 = linalg.index 0 : index
      %d1 = linalg.index 1 : index
      %i = affine.apply affine_map<(d0, d1) -> (d0 * 32 + d1 * 1 + 62)>(%d0, %d1)
      %noise = func.call @noise(%i) : (index) -> f32
      linalg.yield %noise : f32
    } -> tensor<32x32xf32>
    %r:1 = call @kernel(%in0, %in1, %in2) : (tensor<32x32xf32>, tensor<32x32xf32>, tensor<32x32xf32>) -> (tensor<32x32xf32>)
    %s0 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> ()>], iterator_types = ["reduction", "reduction"]} ins(%r#0 : tensor<32x32xf32>) outs(%zero : tensor<f32>) {
    ^bb0(%x: f32, %out: f32):
      %d0 = linalg.index 0 : index
      %d1 = linalg.index 1 : index
      %i = affine.apply affine_map<(d0, d1) -> (d0 * 32 + d1 * 1 + 279)>(%d0, %d1)
      %noise = func.call @noise(%i) : (index) -> f32
      %term = arith.mulf %x, %noise : f32
      %sum = arith.addf %out, %term : f32
      linalg.yield %sum : f32
    } -> tensor<f32>
    %x0 = tensor.extract %s0[] : tensor<f32>
    vector.print %x0 : f32
    return
  }
}
