// RUN: xdsl-opt %s --print-op-generic | xdsl-opt | xdsl-opt | filecheck %s

#same = affine_map<(i) -> (i)>
#traits = {indexing_maps = [#same, #same], iterator_types = ["parallel"], doc = "two results"}

func.func @bodies(%a: tensor<4x8xf32>, %b: tensor<8xf32>, %wide: tensor<8xf64>, %m: memref<8xf32>) {
  // CHECK: } -> (tensor<8xf32>, tensor<8xf32>)
  %0:2 = linalg.generic #traits outs(%b, %b : tensor<8xf32>, tensor<8xf32>) attrs = {tag} {
  ^bb0(%x: f32, %y: f32):
    linalg.yield %y, %x : f32, f32
  } -> (tensor<8xf32>, tensor<8xf32>)
  // CHECK: linalg.map ins(%m, %m : memref<8xf32>, memref<8xf32>) outs(%m : memref<8xf32>) (%[[X:.*]]: f32, %[[Y:.*]]: f32, %{{.*}}: f32) {
  // CHECK-NEXT: arith.subf %[[X]], %[[Y]] fastmath<fast> : f32
  linalg.map { arith.subf {fastmath = #arith.fastmath<fast>} } ins(%m, %m : memref<8xf32>, memref<8xf32>) outs(%m : memref<8xf32>)
  // CHECK: linalg.reduce ins(%a : tensor<4x8xf32>) outs(%b : tensor<8xf32>) dimensions = [0] {tag} (%[[IN:.*]]: f32, %[[OUT:.*]]: f32) {
  // CHECK-NEXT: arith.subf %[[OUT]], %[[IN]] : f32
  %1 = linalg.reduce { arith.subf } ins(%a : tensor<4x8xf32>) outs(%b : tensor<8xf32>) dimensions = [0] {tag}
  // CHECK: outs(%b, %wide : tensor<8xf32>, tensor<8xf64>) dimensions = [0]
  %2:2 = linalg.reduce ins(%a, %a : tensor<4x8xf32>, tensor<4x8xf32>) outs(%b, %wide : tensor<8xf32>, tensor<8xf64>) dimensions = [0]
    (%x: f32, %y: f32, %p: f32, %q: f64) {
      %i = linalg.index 0 : index
      linalg.yield %x, %q : f32, f64
    }
  // CHECK: dimensions = [0] {tag}
  %3 = linalg.broadcast ins(%b : tensor<8xf32>) outs(%a : tensor<4x8xf32>) dimensions = [0] {tag}
  // CHECK: permutation = [0] {tag}
  %4 = linalg.transpose ins(%b : tensor<8xf32>) outs(%b : tensor<8xf32>) permutation = [0] {tag}
  return
}

func.func @named(%s: tensor<8x8xf32>, %b: tensor<8xf32>, %bytes: tensor<8xi8>, %n: index, %indices: memref<2xindex>) {
  // CHECK: linalg.matmul indexing_maps = [affine_map<(d0, d1, d2) -> (d2, d0)>,
  %0 = linalg.matmul indexing_maps = [affine_map<(i, j, k) -> (k, i)>, affine_map<(i, j, k) -> (k, j)>, affine_map<(i, j, k) -> (i, j)>] ins(%s, %s : tensor<8x8xf32>, tensor<8x8xf32>) outs(%s : tensor<8x8xf32>) -> tensor<8x8xf32>
  // CHECK: linalg.copy {cast = #linalg.type_fn<cast_unsigned>} ins
  %1 = linalg.copy {cast = #linalg.type_fn<cast_unsigned>} ins(%bytes : tensor<8xi8>) outs(%b : tensor<8xf32>) -> tensor<8xf32>
  // CHECK: linalg.add {tag} ins
  %2 = linalg.add {tag} ins(%b, %b : tensor<8xf32>, tensor<8xf32>) outs(%b : tensor<8xf32>) -> tensor<8xf32>
  // CHECK: linalg.elementwise kind=#linalg.elementwise_kind<exp> indexing_maps = [
  %3 = linalg.elementwise kind=#linalg.elementwise_kind<exp> indexing_maps = [affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i, j)>] ins(%b : tensor<8xf32>) outs(%s : tensor<8x8xf32>) -> tensor<8x8xf32>
  // CHECK: linalg.contract indexing_maps = [
  %4 = linalg.contract indexing_maps = [affine_map<(i, k) -> (i, k)>, affine_map<(i, k) -> (k)>, affine_map<(i, k) -> (i)>] ins(%s, %b : tensor<8x8xf32>, tensor<8xf32>) outs(%b : tensor<8xf32>) -> tensor<8xf32>
  // CHECK: linalg.fill ins(%n : index)
  linalg.fill ins(%n : index) outs(%indices : memref<2xindex>)
  // CHECK: linalg.softmax dimension(1) ins(%s : tensor<8x8xf32>)
  %5 = linalg.softmax dimension(1) ins(%s : tensor<8x8xf32>) outs(%s : tensor<8x8xf32>) -> tensor<8x8xf32>
  return
}

func.func @tiles(%plain: tensor<5x8xf32>, %packed: tensor<8x3x2xf32>, %any: tensor<?x8x?xf32>, %f: f32, %n: index) {
  // CHECK: linalg.pack %plain padding_value(%f : f32) outer_dims_perm = [1, 0] inner_dims_pos = [0] inner_tiles = [2] into %packed
  %0 = linalg.pack %plain padding_value(%f : f32) outer_dims_perm = [1, 0] inner_dims_pos = [0] inner_tiles = [2] into %packed : tensor<5x8xf32> -> tensor<8x3x2xf32>
  // CHECK: linalg.unpack %any inner_dims_pos = [0] inner_tiles = [%n] into %plain
  %1 = linalg.unpack %any inner_dims_pos = [0] inner_tiles = [%n] into %plain : tensor<?x8x?xf32> -> tensor<5x8xf32>
  return
}
