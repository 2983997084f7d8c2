// EXPECT: -7.137063e-01 6.461138e-02
// 8 steps of logistic regression with momentum, with gradients from jax.grad. From JAX 0.10.2 -> StableHLO -> IREE 3.14.0 input pipeline.
module {
  func.func @kernel(%arg0: tensor<48x12xf32>, %arg1: tensor<48x4xf32>, %arg2: tensor<12x4xf32>) -> (tensor<12x4xf32>, tensor<12x4xf32>) {
    %cst = arith.constant 0.00520833349 : f32
    %cst_0 = arith.constant 5.000000e-01 : f32
    %cst_1 = arith.constant 2.000000e+00 : f32
    %cst_2 = arith.constant 1.000000e+00 : f32
    %cst_3 = arith.constant 0.000000e+00 : f32
    %cst_4 = arith.constant 0.899999976 : f32
    %cst_5 = arith.constant dense<0.000000e+00> : tensor<12x4xf32>
    %c0_i32 = arith.constant 0 : i32
    %c8_i32 = arith.constant 8 : i32
    %c1_i32 = arith.constant 1 : i32
    %0:2 = scf.for %arg3 = %c0_i32 to %c8_i32 step %c1_i32 iter_args(%arg4 = %arg2, %arg5 = %cst_5) -> (tensor<12x4xf32>, tensor<12x4xf32>)  : i32 {
      %1 = tensor.empty() : tensor<12x4xf32>
      %2 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%arg5 : tensor<12x4xf32>) outs(%1 : tensor<12x4xf32>) {
      ^bb0(%in: f32, %out: f32):
        %28 = arith.mulf %in, %cst_4 : f32
        linalg.yield %28 : f32
      } -> tensor<12x4xf32>
      %3 = tensor.empty() : tensor<48x4xf32>
      %4 = linalg.fill ins(%cst_3 : f32) outs(%3 : tensor<48x4xf32>) -> tensor<48x4xf32>
      %5 = linalg.matmul ins(%arg0, %arg4 : tensor<48x12xf32>, tensor<12x4xf32>) outs(%4 : tensor<48x4xf32>) -> tensor<48x4xf32>
      %6 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%5 : tensor<48x4xf32>) outs(%3 : tensor<48x4xf32>) {
      ^bb0(%in: f32, %out: f32):
        %28 = arith.negf %in : f32
        linalg.yield %28 : f32
      } -> tensor<48x4xf32>
      %7 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%6 : tensor<48x4xf32>) outs(%3 : tensor<48x4xf32>) {
      ^bb0(%in: f32, %out: f32):
        %28 = math.exp %in : f32
        linalg.yield %28 : f32
      } -> tensor<48x4xf32>
      %8 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%7 : tensor<48x4xf32>) outs(%3 : tensor<48x4xf32>) {
      ^bb0(%in: f32, %out: f32):
        %28 = arith.addf %in, %cst_2 : f32
        linalg.yield %28 : f32
      } -> tensor<48x4xf32>
      %9 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%8 : tensor<48x4xf32>) outs(%3 : tensor<48x4xf32>) {
      ^bb0(%in: f32, %out: f32):
        %28 = arith.divf %cst_2, %in : f32
        linalg.yield %28 : f32
      } -> tensor<48x4xf32>
      %10 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%9 : tensor<48x4xf32>) outs(%3 : tensor<48x4xf32>) {
      ^bb0(%in: f32, %out: f32):
        %28 = arith.subf %cst_2, %in : f32
        linalg.yield %28 : f32
      } -> tensor<48x4xf32>
      %11 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%9, %10 : tensor<48x4xf32>, tensor<48x4xf32>) outs(%3 : tensor<48x4xf32>) {
      ^bb0(%in: f32, %in_6: f32, %out: f32):
        %28 = arith.mulf %in, %in_6 : f32
        linalg.yield %28 : f32
      } -> tensor<48x4xf32>
      %12 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%9, %arg1 : tensor<48x4xf32>, tensor<48x4xf32>) outs(%3 : tensor<48x4xf32>) {
      ^bb0(%in: f32, %in_6: f32, %out: f32):
        %28 = arith.subf %in, %in_6 : f32
        linalg.yield %28 : f32
      } -> tensor<48x4xf32>
      %13 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%12 : tensor<48x4xf32>) outs(%3 : tensor<48x4xf32>) {
      ^bb0(%in: f32, %out: f32):
        %28 = arith.mulf %in, %cst_1 : f32
        linalg.yield %28 : f32
      } -> tensor<48x4xf32>
      %14 = tensor.empty() : tensor<f32>
      %15 = linalg.generic {indexing_maps = [affine_map<() -> ()>], iterator_types = []} outs(%14 : tensor<f32>) {
      ^bb0(%out: f32):
        linalg.yield %cst : f32
      } -> tensor<f32>
      %16 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> ()>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%15 : tensor<f32>) outs(%3 : tensor<48x4xf32>) {
      ^bb0(%in: f32, %out: f32):
        linalg.yield %in : f32
      } -> tensor<48x4xf32>
      %17 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%16, %13 : tensor<48x4xf32>, tensor<48x4xf32>) outs(%3 : tensor<48x4xf32>) {
      ^bb0(%in: f32, %in_6: f32, %out: f32):
        %28 = arith.mulf %in, %in_6 : f32
        linalg.yield %28 : f32
      } -> tensor<48x4xf32>
      %18 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%17, %11 : tensor<48x4xf32>, tensor<48x4xf32>) outs(%3 : tensor<48x4xf32>) {
      ^bb0(%in: f32, %in_6: f32, %out: f32):
        %28 = arith.mulf %in, %in_6 : f32
        linalg.yield %28 : f32
      } -> tensor<48x4xf32>
      %19 = tensor.empty() : tensor<4x48xf32>
      %20 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d1, d0)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%18 : tensor<48x4xf32>) outs(%19 : tensor<4x48xf32>) {
      ^bb0(%in: f32, %out: f32):
        linalg.yield %in : f32
      } -> tensor<4x48xf32>
      %21 = tensor.empty() : tensor<4x12xf32>
      %22 = linalg.fill ins(%cst_3 : f32) outs(%21 : tensor<4x12xf32>) -> tensor<4x12xf32>
      %23 = linalg.matmul ins(%20, %arg0 : tensor<4x48xf32>, tensor<48x12xf32>) outs(%22 : tensor<4x12xf32>) -> tensor<4x12xf32>
      %24 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d1, d0)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%23 : tensor<4x12xf32>) outs(%1 : tensor<12x4xf32>) {
      ^bb0(%in: f32, %out: f32):
        linalg.yield %in : f32
      } -> tensor<12x4xf32>
      %25 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%2, %24 : tensor<12x4xf32>, tensor<12x4xf32>) outs(%1 : tensor<12x4xf32>) {
      ^bb0(%in: f32, %in_6: f32, %out: f32):
        %28 = arith.addf %in, %in_6 : f32
        linalg.yield %28 : f32
      } -> tensor<12x4xf32>
      %26 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%25 : tensor<12x4xf32>) outs(%1 : tensor<12x4xf32>) {
      ^bb0(%in: f32, %out: f32):
        %28 = arith.mulf %in, %cst_0 : f32
        linalg.yield %28 : f32
      } -> tensor<12x4xf32>
      %27 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%arg4, %26 : tensor<12x4xf32>, tensor<12x4xf32>) outs(%1 : tensor<12x4xf32>) {
      ^bb0(%in: f32, %in_6: f32, %out: f32):
        %28 = arith.subf %in, %in_6 : f32
        linalg.yield %28 : f32
      } -> tensor<12x4xf32>
      scf.yield %27, %25 : tensor<12x4xf32>, tensor<12x4xf32>
    }
    return %0#0, %0#1 : tensor<12x4xf32>, tensor<12x4xf32>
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
    %e0 = tensor.empty() : tensor<48x12xf32>
    %in0 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} outs(%e0 : tensor<48x12xf32>) {
    ^bb0(%out: f32):
      %d0 = linalg.index 0 : index
      %d1 = linalg.index 1 : index
      %i = affine.apply affine_map<(d0, d1) -> (d0 * 12 + d1 * 1 + 0)>(%d0, %d1)
      %noise = func.call @noise(%i) : (index) -> f32
      linalg.yield %noise : f32
    } -> tensor<48x12xf32>
    %e1 = tensor.empty() : tensor<48x4xf32>
    %in1 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} outs(%e1 : tensor<48x4xf32>) {
    ^bb0(%out: f32):
      %d0 = linalg.index 0 : index
      %d1 = linalg.index 1 : index
      %i = affine.apply affine_map<(d0, d1) -> (d0 * 4 + d1 * 1 + 31)>(%d0, %d1)
      %noise = func.call @noise(%i) : (index) -> f32
      linalg.yield %noise : f32
    } -> tensor<48x4xf32>
    %e2 = tensor.empty() : tensor<12x4xf32>
    %in2 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} outs(%e2 : tensor<12x4xf32>) {
    ^bb0(%out: f32):
      %d0 = linalg.index 0 : index
      %d1 = linalg.index 1 : index
      %i = affine.apply affine_map<(d0, d1) -> (d0 * 4 + d1 * 1 + 62)>(%d0, %d1)
      %noise = func.call @noise(%i) : (index) -> f32
      linalg.yield %noise : f32
    } -> tensor<12x4xf32>
    %r:2 = call @kernel(%in0, %in1, %in2) : (tensor<48x12xf32>, tensor<48x4xf32>, tensor<12x4xf32>) -> (tensor<12x4xf32>, tensor<12x4xf32>)
    %s0 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> ()>], iterator_types = ["reduction", "reduction"]} ins(%r#0 : tensor<12x4xf32>) outs(%zero : tensor<f32>) {
    ^bb0(%x: f32, %out: f32):
      %d0 = linalg.index 0 : index
      %d1 = linalg.index 1 : index
      %i = affine.apply affine_map<(d0, d1) -> (d0 * 4 + d1 * 1 + 279)>(%d0, %d1)
      %noise = func.call @noise(%i) : (index) -> f32
      %term = arith.mulf %x, %noise : f32
      %sum = arith.addf %out, %term : f32
      linalg.yield %sum : f32
    } -> tensor<f32>
    %x0 = tensor.extract %s0[] : tensor<f32>
    vector.print %x0 : f32
    %s1 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> ()>], iterator_types = ["reduction", "reduction"]} ins(%r#1 : tensor<12x4xf32>) outs(%zero : tensor<f32>) {
    ^bb0(%x: f32, %out: f32):
      %d0 = linalg.index 0 : index
      %d1 = linalg.index 1 : index
      %i = affine.apply affine_map<(d0, d1) -> (d0 * 4 + d1 * 1 + 279)>(%d0, %d1)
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
