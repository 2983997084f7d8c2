// EXPECT: 8.708478e-01
// Attention over 4 blocks of keys, with a running maximum. From JAX 0.10.2 -> StableHLO -> IREE 3.14.0 input pipeline.
module {
  func.func @kernel(%arg0: tensor<16x16xf32>, %arg1: tensor<32x16xf32>, %arg2: tensor<32x16xf32>) -> tensor<16x16xf32> {
    %cst = arith.constant 0xFF800000 : f32
    %cst_0 = arith.constant 0.000000e+00 : f32
    %c24 = arith.constant 24 : index
    %c0 = arith.constant 0 : index
    %c32_i32 = arith.constant 32 : i32
    %c8_i32 = arith.constant 8 : i32
    %cst_1 = arith.constant dense<0> : tensor<i32>
    %cst_2 = arith.constant dense<-3.000000e+01> : tensor<16xf32>
    %cst_3 = arith.constant dense<0.000000e+00> : tensor<16xf32>
    %cst_4 = arith.constant dense<0.000000e+00> : tensor<16x16xf32>
    %c0_i32 = arith.constant 0 : i32
    %c4_i32 = arith.constant 4 : i32
    %c1_i32 = arith.constant 1 : i32
    %0:4 = scf.for %arg3 = %c0_i32 to %c4_i32 step %c1_i32 iter_args(%arg4 = %cst_1, %arg5 = %cst_2, %arg6 = %cst_3, %arg7 = %cst_4) -> (tensor<i32>, tensor<16xf32>, tensor<16xf32>, tensor<16x16xf32>)  : i32 {
      %4 = tensor.empty() : tensor<i32>
      %5 = linalg.generic {indexing_maps = [affine_map<() -> ()>, affine_map<() -> ()>], iterator_types = []} ins(%arg4 : tensor<i32>) outs(%4 : tensor<i32>) {
      ^bb0(%in: i32, %out: i32):
        %37 = arith.addi %in, %c1_i32 : i32
        linalg.yield %37 : i32
      } -> tensor<i32>
      %6 = linalg.generic {indexing_maps = [affine_map<() -> ()>, affine_map<() -> ()>], iterator_types = []} ins(%arg4 : tensor<i32>) outs(%4 : tensor<i32>) {
      ^bb0(%in: i32, %out: i32):
        %37 = arith.muli %in, %c8_i32 : i32
        linalg.yield %37 : i32
      } -> tensor<i32>
      %7 = tensor.empty() : tensor<i1>
      %8 = linalg.generic {indexing_maps = [affine_map<() -> ()>, affine_map<() -> ()>], iterator_types = []} ins(%6 : tensor<i32>) outs(%7 : tensor<i1>) {
      ^bb0(%in: i32, %out: i1):
        %37 = arith.cmpi slt, %in, %c0_i32 : i32
        linalg.yield %37 : i1
      } -> tensor<i1>
      %9 = linalg.generic {indexing_maps = [affine_map<() -> ()>, affine_map<() -> ()>], iterator_types = []} ins(%6 : tensor<i32>) outs(%4 : tensor<i32>) {
      ^bb0(%in: i32, %out: i32):
        %37 = arith.addi %in, %c32_i32 : i32
        linalg.yield %37 : i32
      } -> tensor<i32>
      %10 = linalg.generic {indexing_maps = [affine_map<() -> ()>, affine_map<() -> ()>, affine_map<() -> ()>, affine_map<() -> ()>], iterator_types = []} ins(%8, %9, %6 : tensor<i1>, tensor<i32>, tensor<i32>) outs(%4 : tensor<i32>) {
      ^bb0(%in: i1, %in_6: i32, %in_7: i32, %out: i32):
        %37 = arith.select %in, %in_6, %in_7 : i32
        linalg.yield %37 : i32
      } -> tensor<i32>
      %extracted = tensor.extract %10[] : tensor<i32>
      %11 = arith.index_cast %extracted : i32 to index
      %12 = arith.maxsi %11, %c0 : index
      %13 = arith.minsi %12, %c24 : index
      %extracted_slice = tensor.extract_slice %arg1[%13, 0] [8, 16] [1, 1] : tensor<32x16xf32> to tensor<8x16xf32>
      %extracted_slice_5 = tensor.extract_slice %arg2[%13, 0] [8, 16] [1, 1] : tensor<32x16xf32> to tensor<8x16xf32>
      %14 = tensor.empty() : tensor<16x8xf32>
      %15 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d1, d0)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%extracted_slice : tensor<8x16xf32>) outs(%14 : tensor<16x8xf32>) {
      ^bb0(%in: f32, %out: f32):
        linalg.yield %in : f32
      } -> tensor<16x8xf32>
      %16 = linalg.fill ins(%cst_0 : f32) outs(%14 : tensor<16x8xf32>) -> tensor<16x8xf32>
      %17 = linalg.matmul ins(%arg0, %15 : tensor<16x16xf32>, tensor<16x8xf32>) outs(%16 : tensor<16x8xf32>) -> tensor<16x8xf32>
      %18 = tensor.empty() : tensor<16xf32>
      %19 = linalg.fill ins(%cst : f32) outs(%18 : tensor<16xf32>) -> tensor<16xf32>
      %20 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0)>], iterator_types = ["parallel", "reduction"]} ins(%17 : tensor<16x8xf32>) outs(%19 : tensor<16xf32>) {
      ^bb0(%in: f32, %out: f32):
        %37 = arith.maximumf %out, %in : f32
        linalg.yield %37 : f32
      } -> tensor<16xf32>
      %21 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%arg5, %20 : tensor<16xf32>, tensor<16xf32>) outs(%18 : tensor<16xf32>) {
      ^bb0(%in: f32, %in_6: f32, %out: f32):
        %37 = arith.maximumf %in, %in_6 : f32
        linalg.yield %37 : f32
      } -> tensor<16xf32>
      %22 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%21 : tensor<16xf32>) outs(%14 : tensor<16x8xf32>) {
      ^bb0(%in: f32, %out: f32):
        linalg.yield %in : f32
      } -> tensor<16x8xf32>
      %23 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%17, %22 : tensor<16x8xf32>, tensor<16x8xf32>) outs(%14 : tensor<16x8xf32>) {
      ^bb0(%in: f32, %in_6: f32, %out: f32):
        %37 = arith.subf %in, %in_6 : f32
        linalg.yield %37 : f32
      } -> tensor<16x8xf32>
      %24 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%23 : tensor<16x8xf32>) outs(%14 : tensor<16x8xf32>) {
      ^bb0(%in: f32, %out: f32):
        %37 = math.exp %in : f32
        linalg.yield %37 : f32
      } -> tensor<16x8xf32>
      %25 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%arg5, %21 : tensor<16xf32>, tensor<16xf32>) outs(%18 : tensor<16xf32>) {
      ^bb0(%in: f32, %in_6: f32, %out: f32):
        %37 = arith.subf %in, %in_6 : f32
        linalg.yield %37 : f32
      } -> tensor<16xf32>
      %26 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%25 : tensor<16xf32>) outs(%18 : tensor<16xf32>) {
      ^bb0(%in: f32, %out: f32):
        %37 = math.exp %in : f32
        linalg.yield %37 : f32
      } -> tensor<16xf32>
      %27 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%arg6, %26 : tensor<16xf32>, tensor<16xf32>) outs(%18 : tensor<16xf32>) {
      ^bb0(%in: f32, %in_6: f32, %out: f32):
        %37 = arith.mulf %in, %in_6 : f32
        linalg.yield %37 : f32
      } -> tensor<16xf32>
      %28 = linalg.fill ins(%cst_0 : f32) outs(%18 : tensor<16xf32>) -> tensor<16xf32>
      %29 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0)>], iterator_types = ["parallel", "reduction"]} ins(%24 : tensor<16x8xf32>) outs(%28 : tensor<16xf32>) {
      ^bb0(%in: f32, %out: f32):
        %37 = arith.addf %out, %in : f32
        linalg.yield %37 : f32
      } -> tensor<16xf32>
      %30 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%27, %29 : tensor<16xf32>, tensor<16xf32>) outs(%18 : tensor<16xf32>) {
      ^bb0(%in: f32, %in_6: f32, %out: f32):
        %37 = arith.addf %in, %in_6 : f32
        linalg.yield %37 : f32
      } -> tensor<16xf32>
      %31 = tensor.empty() : tensor<16x16xf32>
      %32 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%26 : tensor<16xf32>) outs(%31 : tensor<16x16xf32>) {
      ^bb0(%in: f32, %out: f32):
        linalg.yield %in : f32
      } -> tensor<16x16xf32>
      %33 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%arg7, %32 : tensor<16x16xf32>, tensor<16x16xf32>) outs(%31 : tensor<16x16xf32>) {
      ^bb0(%in: f32, %in_6: f32, %out: f32):
        %37 = arith.mulf %in, %in_6 : f32
        linalg.yield %37 : f32
      } -> tensor<16x16xf32>
      %34 = linalg.fill ins(%cst_0 : f32) outs(%31 : tensor<16x16xf32>) -> tensor<16x16xf32>
      %35 = linalg.matmul ins(%24, %extracted_slice_5 : tensor<16x8xf32>, tensor<8x16xf32>) outs(%34 : tensor<16x16xf32>) -> tensor<16x16xf32>
      %36 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%33, %35 : tensor<16x16xf32>, tensor<16x16xf32>) outs(%31 : tensor<16x16xf32>) {
      ^bb0(%in: f32, %in_6: f32, %out: f32):
        %37 = arith.addf %in, %in_6 : f32
        linalg.yield %37 : f32
      } -> tensor<16x16xf32>
      scf.yield %5, %21, %30, %36 : tensor<i32>, tensor<16xf32>, tensor<16xf32>, tensor<16x16xf32>
    }
    %1 = tensor.empty() : tensor<16x16xf32>
    %2 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%0#2 : tensor<16xf32>) outs(%1 : tensor<16x16xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<16x16xf32>
    %3 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%0#3, %2 : tensor<16x16xf32>, tensor<16x16xf32>) outs(%1 : tensor<16x16xf32>) {
    ^bb0(%in: f32, %in_5: f32, %out: f32):
      %4 = arith.divf %in, %in_5 : f32
      linalg.yield %4 : f32
    } -> tensor<16x16xf32>
    return %3 : tensor<16x16xf32>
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
    %e0 = tensor.empty() : tensor<16x16xf32>
    %in0 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} outs(%e0 : tensor<16x16xf32>) {
    ^bb0(%out: f32):
      %d0 = linalg.index 0 : index
      %d1 = linalg.index 1 : index
      %i = affine.apply affine_map<(d0, d1) -> (d0 * 16 + d1 * 1 + 0)>(%d0, %d1)
      %noise = func.call @noise(%i) : (index) -> f32
      linalg.yield %noise : f32
    } -> tensor<16x16xf32>
    %e1 = tensor.empty() : tensor<32x16xf32>
    %in1 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} outs(%e1 : tensor<32x16xf32>) {
    ^bb0(%out: f32):
      %d0 = linalg.index 0 : index
      %d1 = linalg.index 1 : index
      %i = affine.apply affine_map<(d0, d1) -> (d0 * 16 + d1 * 1 + 31)>(%d0, %d1)
      %noise = func.call @noise(%i) : (index) -> f32
      linalg.yield %noise : f32
    } -> tensor<32x16xf32>
    %e2 = tensor.empty() : tensor<32x16xf32>
    %in2 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} outs(%e2 : tensor<32x16xf32>) {
    ^bb0(%out: f32):
      %d0 = linalg.index 0 : index
      %d1 = linalg.index 1 : index
      %i = affine.apply affine_map<(d0, d1) -> (d0 * 16 + d1 * 1 + 62)>(%d0, %d1)
      %noise = func.call @noise(%i) : (index) -> f32
      linalg.yield %noise : f32
    } -> tensor<32x16xf32>
    %r:1 = call @kernel(%in0, %in1, %in2) : (tensor<16x16xf32>, tensor<32x16xf32>, tensor<32x16xf32>) -> (tensor<16x16xf32>)
    %s0 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> ()>], iterator_types = ["reduction", "reduction"]} ins(%r#0 : tensor<16x16xf32>) outs(%zero : tensor<f32>) {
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
    return
  }
}
