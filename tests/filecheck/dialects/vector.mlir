// RUN: xdsl-opt %s --print-op-generic | xdsl-opt | xdsl-opt | filecheck %s

#dot = {indexing_maps = [affine_map<(k) -> (k)>, affine_map<(k) -> (k)>, affine_map<(k) -> ()>], iterator_types = ["reduction"]}

func.func @memory(%t: tensor<8xf32>, %m: memref<8xf32>, %i: index, %k: vector<4xi1>, %v: vector<4xf32>, %at: vector<4xi32>, %f: f32) {
  // CHECK: vector.gather %t[%i] [%at], %k, %v : tensor<8xf32>
  %0 = vector.gather %t[%i][%at], %k, %v : tensor<8xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  %1 = vector.gather %m[%i][%at], %k, %v {alignment = 8 : i64} : memref<8xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  // CHECK: vector.scatter %t[%i] [%at], %k, %v : {{.*}} -> tensor<8xf32>
  %2 = vector.scatter %t[%i][%at], %k, %v : tensor<8xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32> -> tensor<8xf32>
  vector.scatter %m[%i][%at], %k, %v : memref<8xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32>
  // CHECK: vector.mask %k, %v {
  // CHECK-NEXT: vector.transfer_read %t[%i], %f {tag}
  // CHECK-NEXT: } : vector<4xi1> -> vector<4xf32>
  %3 = vector.mask %k, %v { vector.transfer_read %t[%i], %f {tag} : tensor<8xf32>, vector<4xf32> } : vector<4xi1> -> vector<4xf32>
  vector.mask %k { vector.transfer_write %v, %m[%i] {in_bounds = [true], tag} : vector<4xf32>, memref<8xf32> } : vector<4xi1>
  // CHECK: "vector.print"(%f) <{punctuation = #vector.punctuation<comma>}>
  vector.print %f : f32 punctuation <comma>
  // CHECK: "vector.print"() <{stringLiteral = "done\0A"}>
  vector.print str "done\n"
  vector.print punctuation <newline>
  return
}

func.func @values(%v: vector<4xf32>, %w: vector<4x4xf32>, %k: vector<4xi1>, %f: f32) {
  // CHECK: vector.contract {{.*}}iterator_types = ["reduction"], kind = #vector.kind<add>} %v, %v, %f
  %0 = vector.contract #dot %v, %v, %f : vector<4xf32>, vector<4xf32> into f32
  // CHECK: vector.multi_reduction <maximumf>, %w, %v [1] : vector<4x4xf32> to vector<4xf32>
  %1 = vector.multi_reduction <maximumf>, %w, %v [1] : vector<4x4xf32> to vector<4xf32>
  %2 = vector.outerproduct %v, %v, %w : vector<4xf32>, vector<4xf32>
  // CHECK: vector.constant_mask [2] : vector<4xi1>
  %3 = vector.constant_mask [2] : vector<4xi1>
  %4 = vector.transpose %w, [1, 0] : vector<4x4xf32> to vector<4x4xf32>
  %5 = vector.shape_cast %w : vector<4x4xf32> to vector<16xf32>
  %6 = vector.step : vector<4xindex>
  %7 = vector.from_elements %f, %f : vector<2xf32>
  %8 = vector.extract_strided_slice %v {offsets = [1], sizes = [2], strides = [1]} : vector<4xf32> to vector<2xf32>
  %9 = vector.insert_strided_slice %8, %v {offsets = [2], strides = [1]} : vector<2xf32> into vector<4xf32>
  // CHECK: arith.select %k, %v, %v : vector<4xi1>, vector<4xf32>
  %10 = arith.select %k, %v, %v : vector<4xi1>, vector<4xf32>
  // CHECK: arith.index_cast %{{.*}} : vector<4xindex> to vector<4xi32>
  %11 = arith.index_cast %6 : vector<4xindex> to vector<4xi32>
  %12 = arith.index_castui %11 : vector<4xi32> to vector<4xindex>
  %13 = arith.extsi %11 : vector<4xi32> to vector<4xi64>
  %14 = arith.trunci %13 overflow<nsw> : vector<4xi64> to vector<4xi8>
  %15 = arith.sitofp %11 : vector<4xi32> to vector<4xf32>
  %16 = arith.fptosi %v : vector<4xf32> to vector<4xi32>
  %17 = arith.cmpf olt, %v, %v : vector<4xf32>
  %18 = arith.cmpi slt, %11, %11 : vector<4xi32>
  %19 = arith.select %17, %v, %v : vector<4xi1>, vector<4xf32>
  %20 = arith.andi %17, %18 : vector<4xi1>
  %21 = vector.reduction <add>, %v, %f : vector<4xf32> into f32
  return
}
