// EXPECT: -1.617361e+00 4.803742e+00
// 7 staggered steps of two fields that update each other's interiors. From JAX 0.10.2 -> StableHLO -> IREE 3.14.0 input pipeline.
module {
  func.func @kernel(%arg0: tensor<24x24xf32>, %arg1: tensor<24x24xf32>) -> (tensor<24x24xf32>, tensor<24x24xf32>) {
    %cst = arith.constant 4.000000e-01 : f32
    %c0_i32 = arith.constant 0 : i32
    %c7_i32 = arith.constant 7 : i32
    %c1_i32 = arith.constant 1 : i32
    %0:2 = scf.for %arg2 = %c0_i32 to %c7_i32 step %c1_i32 iter_args(%arg3 = %arg0, %arg4 = %arg1) -> (tensor<24x24xf32>, tensor<24x24xf32>)  : i32 {
      %extracted_slice = tensor.extract_slice %arg4[0, 0] [23, 24] [1, 1] : tensor<24x24xf32> to tensor<23x24xf32>
      %extracted_slice_0 = tensor.extract_slice %arg3[1, 0] [23, 24] [1, 1] : tensor<24x24xf32> to tensor<23x24xf32>
      %extracted_slice_1 = tensor.extract_slice %arg3[0, 0] [23, 24] [1, 1] : tensor<24x24xf32> to tensor<23x24xf32>
      %1 = tensor.empty() : tensor<23x24xf32>
      %2 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%extracted_slice_0, %extracted_slice_1 : tensor<23x24xf32>, tensor<23x24xf32>) outs(%1 : tensor<23x24xf32>) {
      ^bb0(%in: f32, %in_4: f32, %out: f32):
        %8 = arith.subf %in, %in_4 : f32
        linalg.yield %8 : f32
      } -> tensor<23x24xf32>
      %3 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%2 : tensor<23x24xf32>) outs(%1 : tensor<23x24xf32>) {
      ^bb0(%in: f32, %out: f32):
        %8 = arith.mulf %in, %cst : f32
        linalg.yield %8 : f32
      } -> tensor<23x24xf32>
      %4 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%extracted_slice, %3 : tensor<23x24xf32>, tensor<23x24xf32>) outs(%1 : tensor<23x24xf32>) {
      ^bb0(%in: f32, %in_4: f32, %out: f32):
        %8 = arith.addf %in, %in_4 : f32
        linalg.yield %8 : f32
      } -> tensor<23x24xf32>
      %inserted_slice = tensor.insert_slice %4 into %arg4[0, 0] [23, 24] [1, 1] : tensor<23x24xf32> into tensor<24x24xf32>
      %extracted_slice_2 = tensor.extract_slice %inserted_slice[1, 0] [23, 24] [1, 1] : tensor<24x24xf32> to tensor<23x24xf32>
      %5 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%extracted_slice_2, %4 : tensor<23x24xf32>, tensor<23x24xf32>) outs(%1 : tensor<23x24xf32>) {
      ^bb0(%in: f32, %in_4: f32, %out: f32):
        %8 = arith.subf %in, %in_4 : f32
        linalg.yield %8 : f32
      } -> tensor<23x24xf32>
      %6 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%5 : tensor<23x24xf32>) outs(%1 : tensor<23x24xf32>) {
      ^bb0(%in: f32, %out: f32):
        %8 = arith.mulf %in, %cst : f32
        linalg.yield %8 : f32
      } -> tensor<23x24xf32>
      %7 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%extracted_slice_0, %6 : tensor<23x24xf32>, tensor<23x24xf32>) outs(%1 : tensor<23x24xf32>) {
      ^bb0(%in: f32, %in_4: f32, %out: f32):
        %8 = arith.addf %in, %in_4 : f32
        linalg.yield %8 : f32
      } -> tensor<23x24xf32>
      %inserted_slice_3 = tensor.insert_slice %7 into %arg3[1, 0] [23, 24] [1, 1] : tensor<23x24xf32> into tensor<24x24xf32>
      scf.yield %inserted_slice_3, %inserted_slice : tensor<24x24xf32>, tensor<24x24xf32>
    }
    return %0#0, %0#1 : tensor<24x24xf32>, tensor<24x24xf32>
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
    %e0 = tensor.empty() : tensor<24x24xf32>
    %in0 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} outs(%e0 : tensor<24x24xf32>) {
    ^bb0(%out: f32):
      %d0 = linalg.index 0 : index
      %d1 = linalg.index 1 : index
      %i = affine.apply affine_map<(d0, d1) -> (d0 * 24 + d1 * 1 + 0)>(%d0, %d1)
      %noise = func.call @noise(%i) : (index) -> f32
      linalg.yield %noise : f32
    } -> tensor<24x24xf32>
    %e1 = tensor.empty() : tensor<24x24xf32>
    %in1 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} outs(%e1 : tensor<24x24xf32>) {
    ^bb0(%out: f32):
      %d0 = linalg.index 0 : index
      %d1 = linalg.index 1 : index
      %i = affine.apply affine_map<(d0, d1) -> (d0 * 24 + d1 * 1 + 31)>(%d0, %d1)
      %noise = func.call @noise(%i) : (index) -> f32
      linalg.yield %noise : f32
    } -> tensor<24x24xf32>
    %r:2 = call @kernel(%in0, %in1) : (tensor<24x24xf32>, tensor<24x24xf32>) -> (tensor<24x24xf32>, tensor<24x24xf32>)
    %s0 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> ()>], iterator_types = ["reduction", "reduction"]} ins(%r#0 : tensor<24x24xf32>) outs(%zero : tensor<f32>) {
    ^bb0(%x: f32, %out: f32):
      %d0 = linalg.index 0 : index
      %d1 = linalg.index 1 : index
      %i = affine.apply affine_map<(d0, d1) -> (d0 * 24 + d1 * 1 + 279)>(%d0, %d1)
      %noise = func.call @noise(%i) : (index) -> f32
      %term = arith.mulf %x, %noise : f32
      %sum = arith.addf %out, %term : f32
      linalg.yield %sum : f32
    } -> tensor<f32>
    %x0 = tensor.extract %s0[] : tensor<f32>
    vector.print %x0 : f32
    %s1 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> ()>], iterator_types = ["reduction", "reduction"]} ins(%r#1 : tensor<24x24xf32>) outs(%zero : tensor<f32>) {
    ^bb0(%x: f32, %out: f32):
      %d0 = linalg.index 0 : index
      %d1 = linalg.index 1 : index
      %i = affine.apply affine_map<(d0, d1) -> (d0 * 24 + d1 * 1 + 279)>(%d0, %d1)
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
