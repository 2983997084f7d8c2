// Each op on vectors, and vectors that cross loops, branches and calls.
func.func private @swap(%a: vector<3xi32>, %k: i32, %b: vector<3xi32>) -> (vector<3xi32>, i32, vector<3xi32>) {
  return %b, %k, %a : vector<3xi32>, i32, vector<3xi32>
}
memref.global "private" @table : memref<3x4xi32> = dense<[[1, 2, 3, 4], [5, 6, 7, 8], [9, 10, 11, 12]]>
func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %pad = arith.constant -7 : i32
  %m = memref.get_global @table : memref<3x4xi32>
  %a = arith.constant dense<[1, -2, 3]> : vector<3xi32>
  %b = arith.constant dense<10> : vector<3xi32>
  %flags = arith.constant dense<[true, false, true]> : vector<3xi1>
  %r:3 = scf.for %i = %c0 to %c3 step %c1 iter_args(%x = %a, %y = %b, %old = %a) -> (vector<3xi32>, vector<3xi32>, vector<3xi32>) {
    %sum = arith.addi %x, %old : vector<3xi32>
    scf.yield %y, %sum, %x : vector<3xi32>, vector<3xi32>, vector<3xi32>
  }
  %s:3 = func.call @swap(%r#0, %pad, %r#1) : (vector<3xi32>, i32, vector<3xi32>) -> (vector<3xi32>, i32, vector<3xi32>)
  vector.print %s#0 : vector<3xi32>
  vector.print %s#1 : i32
  vector.print %s#2 : vector<3xi32>
  vector.print %r#2 : vector<3xi32>
  %edge = vector.transfer_read %m[%c2, %c2], %pad : memref<3x4xi32>, vector<2x3xi32>
  vector.print %edge : vector<2x3xi32>
  %mask = vector.create_mask %c2, %c1 : vector<3x2xi1>
  %t = vector.transfer_read %m[%c0, %c1], %pad, %mask {permutation_map = affine_map<(i, j) -> (j, i)>} : memref<3x4xi32>, vector<2x3xi32>
  vector.print %t : vector<2x3xi32>
  %rows = vector.transfer_read %m[%c1, %c0], %pad {in_bounds = [true, true], permutation_map = affine_map<(i, j) -> (0, j)>} : memref<3x4xi32>, vector<2x3xi32>
  %masked = vector.mask %flags { vector.transfer_read %m[%c0, %c1], %pad : memref<3x4xi32>, vector<3xi32> } : vector<3xi1> -> vector<3xi32>
  vector.print %masked : vector<3xi32>
  %at = arith.constant dense<[5, 99, 0]> : vector<3xi32>
  %g = vector.gather %m[%c0, %c1] [%at], %flags, %b : memref<3x4xi32>, vector<3xi32>, vector<3xi1>, vector<3xi32> into vector<3xi32>
  vector.print %g : vector<3xi32>
  vector.scatter %m[%c0, %c0] [%at], %flags, %b : memref<3x4xi32>, vector<3xi32>, vector<3xi1>, vector<3xi32>
  vector.transfer_write %rows, %m[%c2, %c2] : vector<2x3xi32>, memref<3x4xi32>
  vector.maskedstore %m[%c0, %c1], %flags, %a : memref<3x4xi32>, vector<3xi1>, vector<3xi32>
  %all = vector.load %m[%c0, %c0] : memref<3x4xi32>, vector<3x4xi32>
  vector.print %all : vector<3x4xi32>
  %acc = arith.constant dense<1> : vector<2x4xi32>
  %product = vector.contract {indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>, affine_map<(i, j, k) -> (i, j)>], iterator_types = ["parallel", "parallel", "reduction"]} %t, %all, %acc : vector<2x3xi32>, vector<3x4xi32> into vector<2x4xi32>
  vector.print %product : vector<2x4xi32>
  %most = vector.multi_reduction <maxsi>, %all, %a [1] : vector<3x4xi32> to vector<3xi32>
  vector.print %most : vector<3xi32>
  %some = vector.mask %flags { vector.reduction <mul>, %a : vector<3xi32> into i32 } : vector<3xi1> -> i32
  vector.print %some : i32
  %outer = vector.outerproduct %a, %g : vector<3xi32>, vector<3xi32>
  vector.print %outer : vector<3x3xi32>
  %flipped = vector.transpose %all, [1, 0] : vector<3x4xi32> to vector<4x3xi32>
  %put = vector.insert %a, %flipped [%c2] : vector<3xi32> into vector<4x3xi32>
  %cast = vector.shape_cast %put : vector<4x3xi32> to vector<2x6xi32>
  vector.print %cast : vector<2x6xi32>
  %part = vector.extract_strided_slice %cast {offsets = [1, 2], sizes = [1, 3], strides = [1, 1]} : vector<2x6xi32> to vector<1x3xi32>
  %wide = vector.broadcast %part : vector<1x3xi32> to vector<2x2x3xi32>
  vector.print %wide : vector<2x2x3xi32>
  %back = vector.insert_strided_slice %a, %all {offsets = [2, 1], strides = [1]} : vector<3xi32> into vector<3x4xi32>
  vector.print %back : vector<3x4xi32>
  %one = vector.extract %back[2, %c2] : i32 from vector<3x4xi32>
  %pair = vector.from_elements %one, %pad : vector<2xi32>
  %mixed = vector.shuffle %pair, %a [4, 0, 1] : vector<2xi32>, vector<3xi32>
  %chosen = arith.select %flags, %mixed, %b : vector<3xi1>, vector<3xi32>
  %halves = vector.bitcast %chosen : vector<3xi32> to vector<6xi16>
  vector.print %halves : vector<6xi16>
  %steps = vector.step : vector<3xindex>
  vector.print %steps : vector<3xindex>
  %ones = vector.broadcast %pad : i32 to vector<1024x2048xi32>
  %twos = arith.addi %ones, %ones : vector<1024x2048xi32>
  %last = vector.extract %twos[1023, 2047] : i32 from vector<1024x2048xi32>
  vector.print %last : i32
  return
}
