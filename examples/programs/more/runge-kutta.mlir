// EXPECT: 1.497290e+00
// 4 Runge-Kutta steps of Burgers' equation on a ring. From JAX 0.10.2 -> StableHLO -> IREE 3.14.0 input pipeline.
module {
  func.func @kernel(%arg0: tensor<128xf32>) -> tensor<128xf32> {
    %cst = arith.constant 6.000000e+01 : f32
    %cst_0 = arith.constant 5.000000e-02 : f32
    %cst_1 = arith.constant 5.000000e-01 : f32
    %cst_2 = arith.constant 1.000000e-01 : f32
    %cst_3 = arith.constant 2.000000e+00 : f32
    %c0_i32 = arith.constant 0 : i32
    %c4_i32 = arith.constant 4 : i32
    %c1_i32 = arith.constant 1 : i32
    %0 = scf.for %arg1 = %c0_i32 to %c4_i32 step %c1_i32 iter_args(%arg2 = %arg0) -> (tensor<128xf32>)  : i32 {
      %extracted_slice = tensor.extract_slice %arg2[127] [1] [1] : tensor<128xf32> to tensor<1xf32>
      %extracted_slice_4 = tensor.extract_slice %arg2[0] [127] [1] : tensor<128xf32> to tensor<127xf32>
      %1 = tensor.empty() : tensor<128xf32>
      %inserted_slice = tensor.insert_slice %extracted_slice into %1[0] [1] [1] : tensor<1xf32> into tensor<128xf32>
      %inserted_slice_5 = tensor.insert_slice %extracted_slice_4 into %inserted_slice[1] [127] [1] : tensor<127xf32> into tensor<128xf32>
      %extracted_slice_6 = tensor.extract_slice %arg2[1] [127] [1] : tensor<128xf32> to tensor<127xf32>
      %extracted_slice_7 = tensor.extract_slice %arg2[0] [1] [1] : tensor<128xf32> to tensor<1xf32>
      %inserted_slice_8 = tensor.insert_slice %extracted_slice_6 into %1[0] [127] [1] : tensor<127xf32> into tensor<128xf32>
      %inserted_slice_9 = tensor.insert_slice %extracted_slice_7 into %inserted_slice_8[127] [1] [1] : tensor<1xf32> into tensor<128xf32>
      %2 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%arg2 : tensor<128xf32>) outs(%1 : tensor<128xf32>) {
      ^bb0(%in: f32, %out: f32):
        %47 = arith.mulf %in, %cst_3 : f32
        linalg.yield %47 : f32
      } -> tensor<128xf32>
      %3 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%inserted_slice_5, %2 : tensor<128xf32>, tensor<128xf32>) outs(%1 : tensor<128xf32>) {
      ^bb0(%in: f32, %in_34: f32, %out: f32):
        %47 = arith.subf %in, %in_34 : f32
        linalg.yield %47 : f32
      } -> tensor<128xf32>
      %4 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%3, %inserted_slice_9 : tensor<128xf32>, tensor<128xf32>) outs(%1 : tensor<128xf32>) {
      ^bb0(%in: f32, %in_34: f32, %out: f32):
        %47 = arith.addf %in, %in_34 : f32
        linalg.yield %47 : f32
      } -> tensor<128xf32>
      %5 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%4 : tensor<128xf32>) outs(%1 : tensor<128xf32>) {
      ^bb0(%in: f32, %out: f32):
        %47 = arith.mulf %in, %cst_2 : f32
        linalg.yield %47 : f32
      } -> tensor<128xf32>
      %6 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%arg2 : tensor<128xf32>) outs(%1 : tensor<128xf32>) {
      ^bb0(%in: f32, %out: f32):
        %47 = arith.mulf %in, %cst_1 : f32
        linalg.yield %47 : f32
      } -> tensor<128xf32>
      %7 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%inserted_slice_9, %inserted_slice_5 : tensor<128xf32>, tensor<128xf32>) outs(%1 : tensor<128xf32>) {
      ^bb0(%in: f32, %in_34: f32, %out: f32):
        %47 = arith.subf %in, %in_34 : f32
        linalg.yield %47 : f32
      } -> tensor<128xf32>
      %8 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%6, %7 : tensor<128xf32>, tensor<128xf32>) outs(%1 : tensor<128xf32>) {
      ^bb0(%in: f32, %in_34: f32, %out: f32):
        %47 = arith.mulf %in, %in_34 : f32
        linalg.yield %47 : f32
      } -> tensor<128xf32>
      %9 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%5, %8 : tensor<128xf32>, tensor<128xf32>) outs(%1 : tensor<128xf32>) {
      ^bb0(%in: f32, %in_34: f32, %out: f32):
        %47 = arith.subf %in, %in_34 : f32
        linalg.yield %47 : f32
      } -> tensor<128xf32>
      %10 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%9 : tensor<128xf32>) outs(%1 : tensor<128xf32>) {
      ^bb0(%in: f32, %out: f32):
        %47 = arith.mulf %in, %cst_0 : f32
        linalg.yield %47 : f32
      } -> tensor<128xf32>
      %11 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%arg2, %10 : tensor<128xf32>, tensor<128xf32>) outs(%1 : tensor<128xf32>) {
      ^bb0(%in: f32, %in_34: f32, %out: f32):
        %47 = arith.addf %in, %in_34 : f32
        linalg.yield %47 : f32
      } -> tensor<128xf32>
      %extracted_slice_10 = tensor.extract_slice %11[127] [1] [1] : tensor<128xf32> to tensor<1xf32>
      %extracted_slice_11 = tensor.extract_slice %11[0] [127] [1] : tensor<128xf32> to tensor<127xf32>
      %inserted_slice_12 = tensor.insert_slice %extracted_slice_10 into %1[0] [1] [1] : tensor<1xf32> into tensor<128xf32>
      %inserted_slice_13 = tensor.insert_slice %extracted_slice_11 into %inserted_slice_12[1] [127] [1] : tensor<127xf32> into tensor<128xf32>
      %extracted_slice_14 = tensor.extract_slice %11[1] [127] [1] : tensor<128xf32> to tensor<127xf32>
      %extracted_slice_15 = tensor.extract_slice %11[0] [1] [1] : tensor<128xf32> to tensor<1xf32>
      %inserted_slice_16 = tensor.insert_slice %extracted_slice_14 into %1[0] [127] [1] : tensor<127xf32> into tensor<128xf32>
      %inserted_slice_17 = tensor.insert_slice %extracted_slice_15 into %inserted_slice_16[127] [1] [1] : tensor<1xf32> into tensor<128xf32>
      %12 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%11 : tensor<128xf32>) outs(%1 : tensor<128xf32>) {
      ^bb0(%in: f32, %out: f32):
        %47 = arith.mulf %in, %cst_3 : f32
        linalg.yield %47 : f32
      } -> tensor<128xf32>
      %13 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%inserted_slice_13, %12 : tensor<128xf32>, tensor<128xf32>) outs(%1 : tensor<128xf32>) {
      ^bb0(%in: f32, %in_34: f32, %out: f32):
        %47 = arith.subf %in, %in_34 : f32
        linalg.yield %47 : f32
      } -> tensor<128xf32>
      %14 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%13, %inserted_slice_17 : tensor<128xf32>, tensor<128xf32>) outs(%1 : tensor<128xf32>) {
      ^bb0(%in: f32, %in_34: f32, %out: f32):
        %47 = arith.addf %in, %in_34 : f32
        linalg.yield %47 : f32
      } -> tensor<128xf32>
      %15 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%14 : tensor<128xf32>) outs(%1 : tensor<128xf32>) {
      ^bb0(%in: f32, %out: f32):
        %47 = arith.mulf %in, %cst_2 : f32
        linalg.yield %47 : f32
      } -> tensor<128xf32>
      %16 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%11 : tensor<128xf32>) outs(%1 : tensor<128xf32>) {
      ^bb0(%in: f32, %out: f32):
        %47 = arith.mulf %in, %cst_1 : f32
        linalg.yield %47 : f32
      } -> tensor<128xf32>
      %17 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%inserted_slice_17, %inserted_slice_13 : tensor<128xf32>, tensor<128xf32>) outs(%1 : tensor<128xf32>) {
      ^bb0(%in: f32, %in_34: f32, %out: f32):
        %47 = arith.subf %in, %in_34 : f32
        linalg.yield %47 : f32
      } -> tensor<128xf32>
      %18 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%16, %17 : tensor<128xf32>, tensor<128xf32>) outs(%1 : tensor<128xf32>) {
      ^bb0(%in: f32, %in_34: f32, %out: f32):
        %47 = arith.mulf %in, %in_34 : f32
        linalg.yield %47 : f32
      } -> tensor<128xf32>
      %19 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%15, %18 : tensor<128xf32>, tensor<128xf32>) outs(%1 : tensor<128xf32>) {
      ^bb0(%in: f32, %in_34: f32, %out: f32):
        %47 = arith.subf %in, %in_34 : f32
        linalg.yield %47 : f32
      } -> tensor<128xf32>
      %20 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%19 : tensor<128xf32>) outs(%1 : tensor<128xf32>) {
      ^bb0(%in: f32, %out: f32):
        %47 = arith.mulf %in, %cst_0 : f32
        linalg.yield %47 : f32
      } -> tensor<128xf32>
      %21 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%arg2, %20 : tensor<128xf32>, tensor<128xf32>) outs(%1 : tensor<128xf32>) {
      ^bb0(%in: f32, %in_34: f32, %out: f32):
        %47 = arith.addf %in, %in_34 : f32
        linalg.yield %47 : f32
      } -> tensor<128xf32>
      %extracted_slice_18 = tensor.extract_slice %21[127] [1] [1] : tensor<128xf32> to tensor<1xf32>
      %extracted_slice_19 = tensor.extract_slice %21[0] [127] [1] : tensor<128xf32> to tensor<127xf32>
      %inserted_slice_20 = tensor.insert_slice %extracted_slice_18 into %1[0] [1] [1] : tensor<1xf32> into tensor<128xf32>
      %inserted_slice_21 = tensor.insert_slice %extracted_slice_19 into %inserted_slice_20[1] [127] [1] : tensor<127xf32> into tensor<128xf32>
      %extracted_slice_22 = tensor.extract_slice %21[1] [127] [1] : tensor<128xf32> to tensor<127xf32>
      %extracted_slice_23 = tensor.extract_slice %21[0] [1] [1] : tensor<128xf32> to tensor<1xf32>
      %inserted_slice_24 = tensor.insert_slice %extracted_slice_22 into %1[0] [127] [1] : tensor<127xf32> into tensor<128xf32>
      %inserted_slice_25 = tensor.insert_slice %extracted_slice_23 into %inserted_slice_24[127] [1] [1] : tensor<1xf32> into tensor<128xf32>
      %22 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%21 : tensor<128xf32>) outs(%1 : tensor<128xf32>) {
      ^bb0(%in: f32, %out: f32):
        %47 = arith.mulf %in, %cst_3 : f32
        linalg.yield %47 : f32
      } -> tensor<128xf32>
      %23 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%inserted_slice_21, %22 : tensor<128xf32>, tensor<128xf32>) outs(%1 : tensor<128xf32>) {
      ^bb0(%in: f32, %in_34: f32, %out: f32):
        %47 = arith.subf %in, %in_34 : f32
        linalg.yield %47 : f32
      } -> tensor<128xf32>
      %24 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%23, %inserted_slice_25 : tensor<128xf32>, tensor<128xf32>) outs(%1 : tensor<128xf32>) {
      ^bb0(%in: f32, %in_34: f32, %out: f32):
        %47 = arith.addf %in, %in_34 : f32
        linalg.yield %47 : f32
      } -> tensor<128xf32>
      %25 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%24 : tensor<128xf32>) outs(%1 : tensor<128xf32>) {
      ^bb0(%in: f32, %out: f32):
        %47 = arith.mulf %in, %cst_2 : f32
        linalg.yield %47 : f32
      } -> tensor<128xf32>
      %26 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%21 : tensor<128xf32>) outs(%1 : tensor<128xf32>) {
      ^bb0(%in: f32, %out: f32):
        %47 = arith.mulf %in, %cst_1 : f32
        linalg.yield %47 : f32
      } -> tensor<128xf32>
      %27 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%inserted_slice_25, %inserted_slice_21 : tensor<128xf32>, tensor<128xf32>) outs(%1 : tensor<128xf32>) {
      ^bb0(%in: f32, %in_34: f32, %out: f32):
        %47 = arith.subf %in, %in_34 : f32
        linalg.yield %47 : f32
      } -> tensor<128xf32>
      %28 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%26, %27 : tensor<128xf32>, tensor<128xf32>) outs(%1 : tensor<128xf32>) {
      ^bb0(%in: f32, %in_34: f32, %out: f32):
        %47 = arith.mulf %in, %in_34 : f32
        linalg.yield %47 : f32
      } -> tensor<128xf32>
      %29 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%25, %28 : tensor<128xf32>, tensor<128xf32>) outs(%1 : tensor<128xf32>) {
      ^bb0(%in: f32, %in_34: f32, %out: f32):
        %47 = arith.subf %in, %in_34 : f32
        linalg.yield %47 : f32
      } -> tensor<128xf32>
      %30 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%19 : tensor<128xf32>) outs(%1 : tensor<128xf32>) {
      ^bb0(%in: f32, %out: f32):
        %47 = arith.mulf %in, %cst_3 : f32
        linalg.yield %47 : f32
      } -> tensor<128xf32>
      %31 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%9, %30 : tensor<128xf32>, tensor<128xf32>) outs(%1 : tensor<128xf32>) {
      ^bb0(%in: f32, %in_34: f32, %out: f32):
        %47 = arith.addf %in, %in_34 : f32
        linalg.yield %47 : f32
      } -> tensor<128xf32>
      %32 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%29 : tensor<128xf32>) outs(%1 : tensor<128xf32>) {
      ^bb0(%in: f32, %out: f32):
        %47 = arith.mulf %in, %cst_3 : f32
        linalg.yield %47 : f32
      } -> tensor<128xf32>
      %33 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%31, %32 : tensor<128xf32>, tensor<128xf32>) outs(%1 : tensor<128xf32>) {
      ^bb0(%in: f32, %in_34: f32, %out: f32):
        %47 = arith.addf %in, %in_34 : f32
        linalg.yield %47 : f32
      } -> tensor<128xf32>
      %34 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%29 : tensor<128xf32>) outs(%1 : tensor<128xf32>) {
      ^bb0(%in: f32, %out: f32):
        %47 = arith.mulf %in, %cst_2 : f32
        linalg.yield %47 : f32
      } -> tensor<128xf32>
      %35 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%arg2, %34 : tensor<128xf32>, tensor<128xf32>) outs(%1 : tensor<128xf32>) {
      ^bb0(%in: f32, %in_34: f32, %out: f32):
        %47 = arith.addf %in, %in_34 : f32
        linalg.yield %47 : f32
      } -> tensor<128xf32>
      %extracted_slice_26 = tensor.extract_slice %35[127] [1] [1] : tensor<128xf32> to tensor<1xf32>
      %extracted_slice_27 = tensor.extract_slice %35[0] [127] [1] : tensor<128xf32> to tensor<127xf32>
      %inserted_slice_28 = tensor.insert_slice %extracted_slice_26 into %1[0] [1] [1] : tensor<1xf32> into tensor<128xf32>
      %inserted_slice_29 = tensor.insert_slice %extracted_slice_27 into %inserted_slice_28[1] [127] [1] : tensor<127xf32> into tensor<128xf32>
      %extracted_slice_30 = tensor.extract_slice %35[1] [127] [1] : tensor<128xf32> to tensor<127xf32>
      %extracted_slice_31 = tensor.extract_slice %35[0] [1] [1] : tensor<128xf32> to tensor<1xf32>
      %inserted_slice_32 = tensor.insert_slice %extracted_slice_30 into %1[0] [127] [1] : tensor<127xf32> into tensor<128xf32>
      %inserted_slice_33 = tensor.insert_slice %extracted_slice_31 into %inserted_slice_32[127] [1] [1] : tensor<1xf32> into tensor<128xf32>
      %36 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%35 : tensor<128xf32>) outs(%1 : tensor<128xf32>) {
      ^bb0(%in: f32, %out: f32):
        %47 = arith.mulf %in, %cst_3 : f32
        linalg.yield %47 : f32
      } -> tensor<128xf32>
      %37 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%inserted_slice_29, %36 : tensor<128xf32>, tensor<128xf32>) outs(%1 : tensor<128xf32>) {
      ^bb0(%in: f32, %in_34: f32, %out: f32):
        %47 = arith.subf %in, %in_34 : f32
        linalg.yield %47 : f32
      } -> tensor<128xf32>
      %38 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%37, %inserted_slice_33 : tensor<128xf32>, tensor<128xf32>) outs(%1 : tensor<128xf32>) {
      ^bb0(%in: f32, %in_34: f32, %out: f32):
        %47 = arith.addf %in, %in_34 : f32
        linalg.yield %47 : f32
      } -> tensor<128xf32>
      %39 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%38 : tensor<128xf32>) outs(%1 : tensor<128xf32>) {
      ^bb0(%in: f32, %out: f32):
        %47 = arith.mulf %in, %cst_2 : f32
        linalg.yield %47 : f32
      } -> tensor<128xf32>
      %40 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%35 : tensor<128xf32>) outs(%1 : tensor<128xf32>) {
      ^bb0(%in: f32, %out: f32):
        %47 = arith.mulf %in, %cst_1 : f32
        linalg.yield %47 : f32
      } -> tensor<128xf32>
      %41 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%inserted_slice_33, %inserted_slice_29 : tensor<128xf32>, tensor<128xf32>) outs(%1 : tensor<128xf32>) {
      ^bb0(%in: f32, %in_34: f32, %out: f32):
        %47 = arith.subf %in, %in_34 : f32
        linalg.yield %47 : f32
      } -> tensor<128xf32>
      %42 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%40, %41 : tensor<128xf32>, tensor<128xf32>) outs(%1 : tensor<128xf32>) {
      ^bb0(%in: f32, %in_34: f32, %out: f32):
        %47 = arith.mulf %in, %in_34 : f32
        linalg.yield %47 : f32
      } -> tensor<128xf32>
      %43 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%39, %42 : tensor<128xf32>, tensor<128xf32>) outs(%1 : tensor<128xf32>) {
      ^bb0(%in: f32, %in_34: f32, %out: f32):
        %47 = arith.subf %in, %in_34 : f32
        linalg.yield %47 : f32
      } -> tensor<128xf32>
      %44 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%33, %43 : tensor<128xf32>, tensor<128xf32>) outs(%1 : tensor<128xf32>) {
      ^bb0(%in: f32, %in_34: f32, %out: f32):
        %47 = arith.addf %in, %in_34 : f32
        linalg.yield %47 : f32
      } -> tensor<128xf32>
      %45 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%44 : tensor<128xf32>) outs(%1 : tensor<128xf32>) {
      ^bb0(%in: f32, %out: f32):
        %47 = arith.divf %in, %cst : f32
        linalg.yield %47 : f32
      } -> tensor<128xf32>
      %46 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%arg2, %45 : tensor<128xf32>, tensor<128xf32>) outs(%1 : tensor<128xf32>) {
      ^bb0(%in: f32, %in_34: f32, %out: f32):
        %47 = arith.addf %in, %in_34 : f32
        linalg.yield %47 : f32
      } -> tensor<128xf32>
      scf.yield %46 : tensor<128xf32>
    }
    return %0 : tensor<128xf32>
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
    %e0 = tensor.empty() : tensor<128xf32>
    %in0 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} outs(%e0 : tensor<128xf32>) {
    ^bb0(%out: f32):
      %d0 = linalg.index 0 : index
      %i = affine.apply affine_map<(d0) -> (d0 * 1 + 0)>(%d0)
      %noise = func.call @noise(%i) : (index) -> f32
      linalg.yield %noise : f32
    } -> tensor<128xf32>
    %r:1 = call @kernel(%in0) : (tensor<128xf32>) -> (tensor<128xf32>)
    %s0 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> ()>], iterator_types = ["reduction"]} ins(%r#0 : tensor<128xf32>) outs(%zero : tensor<f32>) {
    ^bb0(%x: f32, %out: f32):
      %d0 = linalg.index 0 : index
      %i = affine.apply affine_map<(d0) -> (d0 * 1 + 279)>(%d0)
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
