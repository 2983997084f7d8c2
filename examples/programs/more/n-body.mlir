// EXPECT: 8.565019e-01 -4.991501e-01
// 5 Verlet steps of 12 bodies. From JAX 0.10.2 -> StableHLO -> IREE 3.14.0 input pipeline.
module {
  func.func @kernel(%arg0: tensor<12x3xf32>, %arg1: tensor<12x3xf32>) -> (tensor<12x3xf32>, tensor<12x3xf32>) {
    %cst = arith.constant 0.00999999977 : f32
    %cst_0 = arith.constant 5.000000e-01 : f32
    %cst_1 = arith.constant 0.000000e+00 : f32
    %c0_i32 = arith.constant 0 : i32
    %c5_i32 = arith.constant 5 : i32
    %c1_i32 = arith.constant 1 : i32
    %0:2 = scf.for %arg2 = %c0_i32 to %c5_i32 step %c1_i32 iter_args(%arg3 = %arg0, %arg4 = %arg1) -> (tensor<12x3xf32>, tensor<12x3xf32>)  : i32 {
      %1 = tensor.empty() : tensor<12x12x3xf32>
      %2 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2) -> (d1, d2)>, affine_map<(d0, d1, d2) -> (d0, d1, d2)>], iterator_types = ["parallel", "parallel", "parallel"]} ins(%arg3 : tensor<12x3xf32>) outs(%1 : tensor<12x12x3xf32>) {
      ^bb0(%in: f32, %out: f32):
        linalg.yield %in : f32
      } -> tensor<12x12x3xf32>
      %3 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2) -> (d0, d2)>, affine_map<(d0, d1, d2) -> (d0, d1, d2)>], iterator_types = ["parallel", "parallel", "parallel"]} ins(%arg3 : tensor<12x3xf32>) outs(%1 : tensor<12x12x3xf32>) {
      ^bb0(%in: f32, %out: f32):
        linalg.yield %in : f32
      } -> tensor<12x12x3xf32>
      %4 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2) -> (d0, d1, d2)>, affine_map<(d0, d1, d2) -> (d0, d1, d2)>, affine_map<(d0, d1, d2) -> (d0, d1, d2)>], iterator_types = ["parallel", "parallel", "parallel"]} ins(%2, %3 : tensor<12x12x3xf32>, tensor<12x12x3xf32>) outs(%1 : tensor<12x12x3xf32>) {
      ^bb0(%in: f32, %in_2: f32, %out: f32):
        %22 = arith.subf %in, %in_2 : f32
        linalg.yield %22 : f32
      } -> tensor<12x12x3xf32>
      %5 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2) -> (d0, d1, d2)>, affine_map<(d0, d1, d2) -> (d0, d1, d2)>], iterator_types = ["parallel", "parallel", "parallel"]} ins(%4 : tensor<12x12x3xf32>) outs(%1 : tensor<12x12x3xf32>) {
      ^bb0(%in: f32, %out: f32):
        %22 = arith.mulf %in, %in : f32
        linalg.yield %22 : f32
      } -> tensor<12x12x3xf32>
      %6 = tensor.empty() : tensor<12x12xf32>
      %7 = linalg.fill ins(%cst_1 : f32) outs(%6 : tensor<12x12xf32>) -> tensor<12x12xf32>
      %8 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2) -> (d0, d1, d2)>, affine_map<(d0, d1, d2) -> (d0, d1)>], iterator_types = ["parallel", "parallel", "reduction"]} ins(%5 : tensor<12x12x3xf32>) outs(%7 : tensor<12x12xf32>) {
      ^bb0(%in: f32, %out: f32):
        %22 = arith.addf %out, %in : f32
        linalg.yield %22 : f32
      } -> tensor<12x12xf32>
      %9 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%8 : tensor<12x12xf32>) outs(%6 : tensor<12x12xf32>) {
      ^bb0(%in: f32, %out: f32):
        %22 = arith.addf %in, %cst_0 : f32
        linalg.yield %22 : f32
      } -> tensor<12x12xf32>
      %10 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%9 : tensor<12x12xf32>) outs(%6 : tensor<12x12xf32>) {
      ^bb0(%in: f32, %out: f32):
        %22 = math.rsqrt %in : f32
        linalg.yield %22 : f32
      } -> tensor<12x12xf32>
      %11 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2) -> (d0, d1)>, affine_map<(d0, d1, d2) -> (d0, d1, d2)>], iterator_types = ["parallel", "parallel", "parallel"]} ins(%10 : tensor<12x12xf32>) outs(%1 : tensor<12x12x3xf32>) {
      ^bb0(%in: f32, %out: f32):
        linalg.yield %in : f32
      } -> tensor<12x12x3xf32>
      %12 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2) -> (d0, d1, d2)>, affine_map<(d0, d1, d2) -> (d0, d1, d2)>, affine_map<(d0, d1, d2) -> (d0, d1, d2)>], iterator_types = ["parallel", "parallel", "parallel"]} ins(%4, %11 : tensor<12x12x3xf32>, tensor<12x12x3xf32>) outs(%1 : tensor<12x12x3xf32>) {
      ^bb0(%in: f32, %in_2: f32, %out: f32):
        %22 = arith.mulf %in, %in_2 : f32
        linalg.yield %22 : f32
      } -> tensor<12x12x3xf32>
      %13 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2) -> (d0, d1)>, affine_map<(d0, d1, d2) -> (d0, d1, d2)>], iterator_types = ["parallel", "parallel", "parallel"]} ins(%9 : tensor<12x12xf32>) outs(%1 : tensor<12x12x3xf32>) {
      ^bb0(%in: f32, %out: f32):
        linalg.yield %in : f32
      } -> tensor<12x12x3xf32>
      %14 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2) -> (d0, d1, d2)>, affine_map<(d0, d1, d2) -> (d0, d1, d2)>, affine_map<(d0, d1, d2) -> (d0, d1, d2)>], iterator_types = ["parallel", "parallel", "parallel"]} ins(%12, %13 : tensor<12x12x3xf32>, tensor<12x12x3xf32>) outs(%1 : tensor<12x12x3xf32>) {
      ^bb0(%in: f32, %in_2: f32, %out: f32):
        %22 = arith.divf %in, %in_2 : f32
        linalg.yield %22 : f32
      } -> tensor<12x12x3xf32>
      %15 = tensor.empty() : tensor<12x3xf32>
      %16 = linalg.fill ins(%cst_1 : f32) outs(%15 : tensor<12x3xf32>) -> tensor<12x3xf32>
      %17 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2) -> (d0, d2, d1)>, affine_map<(d0, d1, d2) -> (d0, d1)>], iterator_types = ["parallel", "parallel", "reduction"]} ins(%14 : tensor<12x12x3xf32>) outs(%16 : tensor<12x3xf32>) {
      ^bb0(%in: f32, %out: f32):
        %22 = arith.addf %out, %in : f32
        linalg.yield %22 : f32
      } -> tensor<12x3xf32>
      %18 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%17 : tensor<12x3xf32>) outs(%15 : tensor<12x3xf32>) {
      ^bb0(%in: f32, %out: f32):
        %22 = arith.mulf %in, %cst : f32
        linalg.yield %22 : f32
      } -> tensor<12x3xf32>
      %19 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%arg4, %18 : tensor<12x3xf32>, tensor<12x3xf32>) outs(%15 : tensor<12x3xf32>) {
      ^bb0(%in: f32, %in_2: f32, %out: f32):
        %22 = arith.addf %in, %in_2 : f32
        linalg.yield %22 : f32
      } -> tensor<12x3xf32>
      %20 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%19 : tensor<12x3xf32>) outs(%15 : tensor<12x3xf32>) {
      ^bb0(%in: f32, %out: f32):
        %22 = arith.mulf %in, %cst : f32
        linalg.yield %22 : f32
      } -> tensor<12x3xf32>
      %21 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%arg3, %20 : tensor<12x3xf32>, tensor<12x3xf32>) outs(%15 : tensor<12x3xf32>) {
      ^bb0(%in: f32, %in_2: f32, %out: f32):
        %22 = arith.addf %in, %in_2 : f32
        linalg.yield %22 : f32
      } -> tensor<12x3xf32>
      scf.yield %21, %19 : tensor<12x3xf32>, tensor<12x3xf32>
    }
    return %0#0, %0#1 : tensor<12x3xf32>, tensor<12x3xf32>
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
    %e0 = tensor.empty() : tensor<12x3xf32>
    %in0 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} outs(%e0 : tensor<12x3xf32>) {
    ^bb0(%out: f32):
      %d0 = linalg.index 0 : index
      %d1 = linalg.index 1 : index
      %i = affine.apply affine_map<(d0, d1) -> (d0 * 3 + d1 * 1 + 0)>(%d0, %d1)
      %noise = func.call @noise(%i) : (index) -> f32
      linalg.yield %noise : f32
    } -> tensor<12x3xf32>
    %e1 = tensor.empty() : tensor<12x3xf32>
    %in1 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} outs(%e1 : tensor<12x3xf32>) {
    ^bb0(%out: f32):
      %d0 = linalg.index 0 : index
      %d1 = linalg.index 1 : index
      %i = affine.apply affine_map<(d0, d1) -> (d0 * 3 + d1 * 1 + 31)>(%d0, %d1)
      %noise = func.call @noise(%i) : (index) -> f32
      linalg.yield %noise : f32
    } -> tensor<12x3xf32>
    %r:2 = call @kernel(%in0, %in1) : (tensor<12x3xf32>, tensor<12x3xf32>) -> (tensor<12x3xf32>, tensor<12x3xf32>)
    %s0 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> ()>], iterator_types = ["reduction", "reduction"]} ins(%r#0 : tensor<12x3xf32>) outs(%zero : tensor<f32>) {
    ^bb0(%x: f32, %out: f32):
      %d0 = linalg.index 0 : index
      %d1 = linalg.index 1 : index
      %i = affine.apply affine_map<(d0, d1) -> (d0 * 3 + d1 * 1 + 279)>(%d0, %d1)
      %noise = func.call @noise(%i) : (index) -> f32
      %term = arith.mulf %x, %noise : f32
      %sum = arith.addf %out, %term : f32
      linalg.yield %sum : f32
    } -> tensor<f32>
    %x0 = tensor.extract %s0[] : tensor<f32>
    vector.print %x0 : f32
    %s1 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> ()>], iterator_types = ["reduction", "reduction"]} ins(%r#1 : tensor<12x3xf32>) outs(%zero : tensor<f32>) {
    ^bb0(%x: f32, %out: f32):
      %d0 = linalg.index 0 : index
      %d1 = linalg.index 1 : index
      %i = affine.apply affine_map<(d0, d1) -> (d0 * 3 + d1 * 1 + 279)>(%d0, %d1)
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
