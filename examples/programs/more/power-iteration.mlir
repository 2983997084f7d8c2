// EXPECT: -1.115239e-02
// Power iteration on a squared matrix, until the vector settles. From JAX 0.10.2 -> StableHLO -> IREE 3.14.0 input pipeline.
module {
  func.func @kernel(%arg0: tensor<24x24xf32>, %arg1: tensor<24xf32>) -> tensor<24xf32> {
    %c1_i32 = arith.constant 1 : i32
    %cst = arith.constant 0xFF800000 : f32
    %cst_0 = arith.constant 0.000000e+00 : f32
    %c20_i32 = arith.constant 20 : i32
    %cst_1 = arith.constant 1.000000e-03 : f32
    %cst_2 = arith.constant dense<0> : tensor<i32>
    %cst_3 = arith.constant dense<1.000000e+00> : tensor<f32>
    %0 = tensor.empty() : tensor<24x24xf32>
    %1 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%arg0 : tensor<24x24xf32>) outs(%0 : tensor<24x24xf32>) {
    ^bb0(%in: f32, %out: f32):
      %3 = arith.mulf %in, %in : f32
      linalg.yield %3 : f32
    } -> tensor<24x24xf32>
    %2:2 = scf.while (%arg2 = %arg1, %arg3 = %cst_3, %arg4 = %cst_2) : (tensor<24xf32>, tensor<f32>, tensor<i32>) -> (tensor<24xf32>, tensor<i32>) {
      %3 = tensor.empty() : tensor<i1>
      %4 = linalg.generic {indexing_maps = [affine_map<() -> ()>, affine_map<() -> ()>], iterator_types = []} ins(%arg3 : tensor<f32>) outs(%3 : tensor<i1>) {
      ^bb0(%in: f32, %out: i1):
        %7 = arith.cmpf ogt, %in, %cst_1 : f32
        linalg.yield %7 : i1
      } -> tensor<i1>
      %5 = linalg.generic {indexing_maps = [affine_map<() -> ()>, affine_map<() -> ()>], iterator_types = []} ins(%arg4 : tensor<i32>) outs(%3 : tensor<i1>) {
      ^bb0(%in: i32, %out: i1):
        %7 = arith.cmpi slt, %in, %c20_i32 : i32
        linalg.yield %7 : i1
      } -> tensor<i1>
      %6 = linalg.generic {indexing_maps = [affine_map<() -> ()>, affine_map<() -> ()>, affine_map<() -> ()>], iterator_types = []} ins(%4, %5 : tensor<i1>, tensor<i1>) outs(%3 : tensor<i1>) {
      ^bb0(%in: i1, %in_4: i1, %out: i1):
        %7 = arith.andi %in, %in_4 : i1
        linalg.yield %7 : i1
      } -> tensor<i1>
      %extracted = tensor.extract %6[] : tensor<i1>
      scf.condition(%extracted) %arg2, %arg4 : tensor<24xf32>, tensor<i32>
    } do {
    ^bb0(%arg2: tensor<24xf32>, %arg3: tensor<i32>):
      %3 = tensor.empty() : tensor<24xf32>
      %4 = linalg.fill ins(%cst_0 : f32) outs(%3 : tensor<24xf32>) -> tensor<24xf32>
      %5 = linalg.matvec ins(%1, %arg2 : tensor<24x24xf32>, tensor<24xf32>) outs(%4 : tensor<24xf32>) -> tensor<24xf32>
      %6 = tensor.empty() : tensor<f32>
      %7 = linalg.fill ins(%cst_0 : f32) outs(%6 : tensor<f32>) -> tensor<f32>
      %8 = linalg.dot ins(%5, %5 : tensor<24xf32>, tensor<24xf32>) outs(%7 : tensor<f32>) -> tensor<f32>
      %9 = linalg.generic {indexing_maps = [affine_map<() -> ()>, affine_map<() -> ()>], iterator_types = []} ins(%8 : tensor<f32>) outs(%6 : tensor<f32>) {
      ^bb0(%in: f32, %out: f32):
        %18 = math.sqrt %in : f32
        linalg.yield %18 : f32
      } -> tensor<f32>
      %10 = linalg.generic {indexing_maps = [affine_map<(d0) -> ()>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%9 : tensor<f32>) outs(%3 : tensor<24xf32>) {
      ^bb0(%in: f32, %out: f32):
        linalg.yield %in : f32
      } -> tensor<24xf32>
      %11 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%5, %10 : tensor<24xf32>, tensor<24xf32>) outs(%3 : tensor<24xf32>) {
      ^bb0(%in: f32, %in_4: f32, %out: f32):
        %18 = arith.divf %in, %in_4 : f32
        linalg.yield %18 : f32
      } -> tensor<24xf32>
      %12 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%11, %arg2 : tensor<24xf32>, tensor<24xf32>) outs(%3 : tensor<24xf32>) {
      ^bb0(%in: f32, %in_4: f32, %out: f32):
        %18 = arith.subf %in, %in_4 : f32
        linalg.yield %18 : f32
      } -> tensor<24xf32>
      %13 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%12 : tensor<24xf32>) outs(%3 : tensor<24xf32>) {
      ^bb0(%in: f32, %out: f32):
        %18 = math.absf %in : f32
        linalg.yield %18 : f32
      } -> tensor<24xf32>
      %14 = linalg.fill ins(%cst : f32) outs(%6 : tensor<f32>) -> tensor<f32>
      %15 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> ()>], iterator_types = ["reduction"]} ins(%13 : tensor<24xf32>) outs(%14 : tensor<f32>) {
      ^bb0(%in: f32, %out: f32):
        %18 = arith.maximumf %out, %in : f32
        linalg.yield %18 : f32
      } -> tensor<f32>
      %16 = tensor.empty() : tensor<i32>
      %17 = linalg.generic {indexing_maps = [affine_map<() -> ()>, affine_map<() -> ()>], iterator_types = []} ins(%arg3 : tensor<i32>) outs(%16 : tensor<i32>) {
      ^bb0(%in: i32, %out: i32):
        %18 = arith.addi %in, %c1_i32 : i32
        linalg.yield %18 : i32
      } -> tensor<i32>
      scf.yield %11, %15, %17 : tensor<24xf32>, tensor<f32>, tensor<i32>
    }
    return %2#0 : tensor<24xf32>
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
    %e1 = tensor.empty() : tensor<24xf32>
    %in1 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} outs(%e1 : tensor<24xf32>) {
    ^bb0(%out: f32):
      %d0 = linalg.index 0 : index
      %i = affine.apply affine_map<(d0) -> (d0 * 1 + 31)>(%d0)
      %noise = func.call @noise(%i) : (index) -> f32
      linalg.yield %noise : f32
    } -> tensor<24xf32>
    %r:1 = call @kernel(%in0, %in1) : (tensor<24x24xf32>, tensor<24xf32>) -> (tensor<24xf32>)
    %s0 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> ()>], iterator_types = ["reduction"]} ins(%r#0 : tensor<24xf32>) outs(%zero : tensor<f32>) {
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
