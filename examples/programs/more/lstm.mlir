// EXPECT: 1.392246e-01 3.309941e-01
// An LSTM cell scanned over 6 inputs, keeping each output. From JAX 0.10.2 -> StableHLO -> IREE 3.14.0 input pipeline.
module {
  func.func @kernel(%arg0: tensor<6x16xf32>, %arg1: tensor<16x64xf32>, %arg2: tensor<16x64xf32>) -> (tensor<6x16xf32>, tensor<16xf32>) {
    %cst = arith.constant 1.000000e+00 : f32
    %cst_0 = arith.constant 0.000000e+00 : f32
    %c5 = arith.constant 5 : index
    %c0 = arith.constant 0 : index
    %cst_1 = arith.constant dense<0.000000e+00> : tensor<16xf32>
    %cst_2 = arith.constant dense<0.000000e+00> : tensor<6x16xf32>
    %c0_i32 = arith.constant 0 : i32
    %c6_i32 = arith.constant 6 : i32
    %c1_i32 = arith.constant 1 : i32
    %0:3 = scf.for %arg3 = %c0_i32 to %c6_i32 step %c1_i32 iter_args(%arg4 = %cst_1, %arg5 = %cst_1, %arg6 = %cst_2) -> (tensor<16xf32>, tensor<16xf32>, tensor<6x16xf32>)  : i32 {
      %1 = arith.index_cast %arg3 : i32 to index
      %2 = arith.maxsi %1, %c0 : index
      %3 = arith.minsi %2, %c5 : index
      %extracted_slice = tensor.extract_slice %arg0[%3, 0] [1, 16] [1, 1] : tensor<6x16xf32> to tensor<1x16xf32>
      %collapsed = tensor.collapse_shape %extracted_slice [[0, 1]] : tensor<1x16xf32> into tensor<16xf32>
      %4 = tensor.empty() : tensor<64xf32>
      %5 = linalg.fill ins(%cst_0 : f32) outs(%4 : tensor<64xf32>) -> tensor<64xf32>
      %6 = linalg.vecmat ins(%collapsed, %arg1 : tensor<16xf32>, tensor<16x64xf32>) outs(%5 : tensor<64xf32>) -> tensor<64xf32>
      %7 = linalg.vecmat ins(%arg4, %arg2 : tensor<16xf32>, tensor<16x64xf32>) outs(%5 : tensor<64xf32>) -> tensor<64xf32>
      %8 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%6, %7 : tensor<64xf32>, tensor<64xf32>) outs(%4 : tensor<64xf32>) {
      ^bb0(%in: f32, %in_7: f32, %out: f32):
        %30 = arith.addf %in, %in_7 : f32
        linalg.yield %30 : f32
      } -> tensor<64xf32>
      %extracted_slice_3 = tensor.extract_slice %8[0] [16] [1] : tensor<64xf32> to tensor<16xf32>
      %extracted_slice_4 = tensor.extract_slice %8[16] [16] [1] : tensor<64xf32> to tensor<16xf32>
      %extracted_slice_5 = tensor.extract_slice %8[32] [16] [1] : tensor<64xf32> to tensor<16xf32>
      %extracted_slice_6 = tensor.extract_slice %8[48] [16] [1] : tensor<64xf32> to tensor<16xf32>
      %9 = tensor.empty() : tensor<16xf32>
      %10 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%extracted_slice_4 : tensor<16xf32>) outs(%9 : tensor<16xf32>) {
      ^bb0(%in: f32, %out: f32):
        %30 = arith.negf %in : f32
        linalg.yield %30 : f32
      } -> tensor<16xf32>
      %11 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%10 : tensor<16xf32>) outs(%9 : tensor<16xf32>) {
      ^bb0(%in: f32, %out: f32):
        %30 = math.exp %in : f32
        linalg.yield %30 : f32
      } -> tensor<16xf32>
      %12 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%11 : tensor<16xf32>) outs(%9 : tensor<16xf32>) {
      ^bb0(%in: f32, %out: f32):
        %30 = arith.addf %in, %cst : f32
        linalg.yield %30 : f32
      } -> tensor<16xf32>
      %13 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%12 : tensor<16xf32>) outs(%9 : tensor<16xf32>) {
      ^bb0(%in: f32, %out: f32):
        %30 = arith.divf %cst, %in : f32
        linalg.yield %30 : f32
      } -> tensor<16xf32>
      %14 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%13, %arg5 : tensor<16xf32>, tensor<16xf32>) outs(%9 : tensor<16xf32>) {
      ^bb0(%in: f32, %in_7: f32, %out: f32):
        %30 = arith.mulf %in, %in_7 : f32
        linalg.yield %30 : f32
      } -> tensor<16xf32>
      %15 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%extracted_slice_3 : tensor<16xf32>) outs(%9 : tensor<16xf32>) {
      ^bb0(%in: f32, %out: f32):
        %30 = arith.negf %in : f32
        linalg.yield %30 : f32
      } -> tensor<16xf32>
      %16 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%15 : tensor<16xf32>) outs(%9 : tensor<16xf32>) {
      ^bb0(%in: f32, %out: f32):
        %30 = math.exp %in : f32
        linalg.yield %30 : f32
      } -> tensor<16xf32>
      %17 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%16 : tensor<16xf32>) outs(%9 : tensor<16xf32>) {
      ^bb0(%in: f32, %out: f32):
        %30 = arith.addf %in, %cst : f32
        linalg.yield %30 : f32
      } -> tensor<16xf32>
      %18 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%17 : tensor<16xf32>) outs(%9 : tensor<16xf32>) {
      ^bb0(%in: f32, %out: f32):
        %30 = arith.divf %cst, %in : f32
        linalg.yield %30 : f32
      } -> tensor<16xf32>
      %19 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%extracted_slice_5 : tensor<16xf32>) outs(%9 : tensor<16xf32>) {
      ^bb0(%in: f32, %out: f32):
        %30 = math.tanh %in : f32
        linalg.yield %30 : f32
      } -> tensor<16xf32>
      %20 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%18, %19 : tensor<16xf32>, tensor<16xf32>) outs(%9 : tensor<16xf32>) {
      ^bb0(%in: f32, %in_7: f32, %out: f32):
        %30 = arith.mulf %in, %in_7 : f32
        linalg.yield %30 : f32
      } -> tensor<16xf32>
      %21 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%14, %20 : tensor<16xf32>, tensor<16xf32>) outs(%9 : tensor<16xf32>) {
      ^bb0(%in: f32, %in_7: f32, %out: f32):
        %30 = arith.addf %in, %in_7 : f32
        linalg.yield %30 : f32
      } -> tensor<16xf32>
      %22 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%extracted_slice_6 : tensor<16xf32>) outs(%9 : tensor<16xf32>) {
      ^bb0(%in: f32, %out: f32):
        %30 = arith.negf %in : f32
        linalg.yield %30 : f32
      } -> tensor<16xf32>
      %23 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%22 : tensor<16xf32>) outs(%9 : tensor<16xf32>) {
      ^bb0(%in: f32, %out: f32):
        %30 = math.exp %in : f32
        linalg.yield %30 : f32
      } -> tensor<16xf32>
      %24 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%23 : tensor<16xf32>) outs(%9 : tensor<16xf32>) {
      ^bb0(%in: f32, %out: f32):
        %30 = arith.addf %in, %cst : f32
        linalg.yield %30 : f32
      } -> tensor<16xf32>
      %25 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%24 : tensor<16xf32>) outs(%9 : tensor<16xf32>) {
      ^bb0(%in: f32, %out: f32):
        %30 = arith.divf %cst, %in : f32
        linalg.yield %30 : f32
      } -> tensor<16xf32>
      %26 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%21 : tensor<16xf32>) outs(%9 : tensor<16xf32>) {
      ^bb0(%in: f32, %out: f32):
        %30 = math.tanh %in : f32
        linalg.yield %30 : f32
      } -> tensor<16xf32>
      %27 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%25, %26 : tensor<16xf32>, tensor<16xf32>) outs(%9 : tensor<16xf32>) {
      ^bb0(%in: f32, %in_7: f32, %out: f32):
        %30 = arith.mulf %in, %in_7 : f32
        linalg.yield %30 : f32
      } -> tensor<16xf32>
      %28 = tensor.empty() : tensor<1x16xf32>
      %29 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%27 : tensor<16xf32>) outs(%28 : tensor<1x16xf32>) {
      ^bb0(%in: f32, %out: f32):
        linalg.yield %in : f32
      } -> tensor<1x16xf32>
      %inserted_slice = tensor.insert_slice %29 into %arg6[%3, 0] [1, 16] [1, 1] : tensor<1x16xf32> into tensor<6x16xf32>
      scf.yield %27, %21, %inserted_slice : tensor<16xf32>, tensor<16xf32>, tensor<6x16xf32>
    }
    return %0#2, %0#1 : tensor<6x16xf32>, tensor<16xf32>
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
    %e0 = tensor.empty() : tensor<6x16xf32>
    %in0 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} outs(%e0 : tensor<6x16xf32>) {
    ^bb0(%out: f32):
      %d0 = linalg.index 0 : index
      %d1 = linalg.index 1 : index
      %i = affine.apply affine_map<(d0, d1) -> (d0 * 16 + d1 * 1 + 0)>(%d0, %d1)
      %noise = func.call @noise(%i) : (index) -> f32
      linalg.yield %noise : f32
    } -> tensor<6x16xf32>
    %e1 = tensor.empty() : tensor<16x64xf32>
    %in1 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} outs(%e1 : tensor<16x64xf32>) {
    ^bb0(%out: f32):
      %d0 = linalg.index 0 : index
      %d1 = linalg.index 1 : index
      %i = affine.apply affine_map<(d0, d1) -> (d0 * 64 + d1 * 1 + 31)>(%d0, %d1)
      %noise = func.call @noise(%i) : (index) -> f32
      linalg.yield %noise : f32
    } -> tensor<16x64xf32>
    %e2 = tensor.empty() : tensor<16x64xf32>
    %in2 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} outs(%e2 : tensor<16x64xf32>) {
    ^bb0(%out: f32):
      %d0 = linalg.index 0 : index
      %d1 = linalg.index 1 : index
      %i = affine.apply affine_map<(d0, d1) -> (d0 * 64 + d1 * 1 + 62)>(%d0, %d1)
      %noise = func.call @noise(%i) : (index) -> f32
      linalg.yield %noise : f32
    } -> tensor<16x64xf32>
    %r:2 = call @kernel(%in0, %in1, %in2) : (tensor<6x16xf32>, tensor<16x64xf32>, tensor<16x64xf32>) -> (tensor<6x16xf32>, tensor<16xf32>)
    %s0 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> ()>], iterator_types = ["reduction", "reduction"]} ins(%r#0 : tensor<6x16xf32>) outs(%zero : tensor<f32>) {
    ^bb0(%x: f32, %out: f32):
      %d0 = linalg.index 0 : index
      %d1 = linalg.index 1 : index
      %i = affine.apply affine_map<(d0, d1) -> (d0 * 16 + d1 * 1 + 279)>(%d0, %d1)
      %noise = func.call @noise(%i) : (index) -> f32
      %term = arith.mulf %x, %noise : f32
      %sum = arith.addf %out, %term : f32
      linalg.yield %sum : f32
    } -> tensor<f32>
    %x0 = tensor.extract %s0[] : tensor<f32>
    vector.print %x0 : f32
    %s1 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> ()>], iterator_types = ["reduction"]} ins(%r#1 : tensor<16xf32>) outs(%zero : tensor<f32>) {
    ^bb0(%x: f32, %out: f32):
      %d0 = linalg.index 0 : index
      %i = affine.apply affine_map<(d0) -> (d0 * 1 + 279)>(%d0)
      %noise = func.call @noise(%i) : (index) -> f32
      %term = arith.mulf %x, %noise : f32
      %sum = arith.addf %out, %term : f32
      linalg.yield %sum : f32
    } -> tensor<f32>
    %x1 = tensor.extract %s1[] : tensor<f32>
    vector.print %x1 : f32
    return
  }
}
