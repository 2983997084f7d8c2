// A generated program, bufferized. In the loop, a buffer is copied and freed, and the
// next one takes its place: the copy must not be read from the freed original.
builtin.module {
  memref.global "private" constant @__constant_6xi32 : memref<6xi32> = dense<[42, 45, 48, 51, 54, 57]> {alignment = 64 : i64}
  func.func @f17(%n: index, %a18: memref<6xi32, strided<[?], offset: ?>>, %a19: memref<6xi32, strided<[?], offset: ?>>) -> memref<6xi32, strided<[?], offset: ?>> attributes {no_inline} {
    %k36 = arith.constant 36 : i32
    %k65 = arith.constant 65 : i32
    %k41 = arith.constant 41 : i32
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %k7 = arith.constant 7 : i32
    %v20 = memref.alloc() {alignment = 64 : i64} : memref<2x2xi32>
    %0 = arith.constant 0 : index
    %1 = arith.constant 1 : index
    %2 = arith.constant 2 : index
    %3 = arith.constant 2 : index
    scf.for %i21 = %0 to %2 step %1 {
      scf.for %i22 = %0 to %3 step %1 {
        %v23 = memref.load %a18[%i22] : memref<6xi32, strided<[?], offset: ?>>
        memref.store %v23, %v20[%i21, %i22] : memref<2x2xi32>
      }
    }
    %v24 = memref.alloc() {alignment = 64 : i64} : memref<8xi32>
    linalg.fill ins(%k36 : i32) outs(%v24 : memref<8xi32>)
    %v26 = memref.load %v24[%n] : memref<8xi32>
    %v27 = arith.addi %v26, %k65 : i32
    memref.store %v27, %v24[%n] : memref<8xi32>
    %v29 = memref.alloc() {alignment = 64 : i64} : memref<2xi32>
    linalg.fill ins(%k41 : i32) outs(%v29 : memref<2xi32>)
    %v33 = scf.for %i31 = %c0 to %c0 step %c1 iter_args(%a32 = %v29) -> (memref<2xi32>) {
      %v34 = arith.addi %i31, %c2 : index
      %v35 = arith.addi %i31, %c0 : index
      %v36 = memref.subview %v24[%v34] [2] [1] : memref<8xi32> to memref<2xi32, strided<[1], offset: ?>>
      %v38 = arith.index_cast %i31 : index to i32
      %v39 = memref.alloc() {alignment = 64 : i64} : memref<2xi32>
      linalg.fill ins(%v38 : i32) outs(%v39 : memref<2xi32>)
      %v40 = vector.transfer_read %v39[%c0], %k7 {in_bounds = [true]} : memref<2xi32>, vector<2xi32>
      memref.dealloc %v39 : memref<2xi32>
      vector.print %v40 : vector<2xi32>
      %v41 = vector.transfer_read %v36[%c0], %k7 {in_bounds = [true]} : memref<2xi32, strided<[1], offset: ?>>, vector<2xi32>
      vector.print %v41 : vector<2xi32>
      scf.yield %a32 : memref<2xi32>
    }
    memref.dealloc %v24 : memref<8xi32>
    %v42 = vector.transfer_read %v20[%c0, %c0], %k7 {in_bounds = [true, true]} : memref<2x2xi32>, vector<2x2xi32>
    memref.dealloc %v20 : memref<2x2xi32>
    vector.print %v42 : vector<2x2xi32>
    %v43 = vector.transfer_read %v33[%c0], %k7 {in_bounds = [true]} : memref<2xi32>, vector<2xi32>
    memref.dealloc %v29 : memref<2xi32>
    vector.print %v43 : vector<2xi32>
    %4 = memref.alloc() {alignment = 64 : i64} : memref<6xi32>
    %5 = memref.cast %4 : memref<6xi32> to memref<6xi32, strided<[?], offset: ?>>
    memref.copy %a19, %5 : memref<6xi32, strided<[?], offset: ?>> to memref<6xi32, strided<[?], offset: ?>>
    func.return %5 : memref<6xi32, strided<[?], offset: ?>>
  }
  func.func @main() {
    %k82 = arith.constant 82 : i32
    %c3 = arith.constant 3 : index
    %c0 = arith.constant 0 : index
    %k49 = arith.constant 49 : i32
    %c5 = arith.constant 5 : index
    %k41 = arith.constant 41 : i32
    %k7 = arith.constant 7 : i32
    %k69 = arith.constant 69 : i32
    %c1 = arith.constant 1 : index
    %v1 = memref.alloc() {alignment = 64 : i64} : memref<6xi32>
    linalg.fill ins(%k82 : i32) outs(%v1 : memref<6xi32>)
    %v3 = memref.get_global @__constant_6xi32 : memref<6xi32>
    %v4 = memref.alloc() {alignment = 64 : i64} : memref<6xi32>
    %0 = memref.alloc() {alignment = 64 : i64} : memref<6xi32>
    memref.copy %v3, %0 : memref<6xi32> to memref<6xi32>
    %v16, %v8, %v9, %v10 = scf.while (%i14 = %c0, %a5 = %v1, %a6 = %0, %a7 = %v4) : (index, memref<6xi32>, memref<6xi32>, memref<6xi32>) -> (index, memref<6xi32>, memref<6xi32>, memref<6xi32>) {
      memref.dealloc %a7 : memref<6xi32>
      %v44 = arith.remui %i14, %c3 : index
      %1 = memref.cast %a5 : memref<6xi32> to memref<6xi32, strided<[?], offset: ?>>
      %v45 = memref.cast %a6 : memref<6xi32> to memref<6xi32, strided<[?], offset: ?>>
      %2 = func.call @f17(%v44, %1, %v45) : (index, memref<6xi32, strided<[?], offset: ?>>, memref<6xi32, strided<[?], offset: ?>>) -> memref<6xi32, strided<[?], offset: ?>>
      %3, %4, %5, %6 = memref.extract_strided_metadata %2 : memref<6xi32, strided<[?], offset: ?>> -> memref<i32>, index, index, index
      memref.dealloc %3 : memref<i32>
      %v46 = memref.alloc() {alignment = 64 : i64} : memref<6xi32>
      memref.copy %a5, %v46 : memref<6xi32> to memref<6xi32>
      memref.store %k49, %v46[%c5] : memref<6xi32>
      memref.store %k41, %a5[%i14] : memref<6xi32>
      %v48 = vector.transfer_read %v45[%c0], %k7 {in_bounds = [true]} : memref<6xi32, strided<[?], offset: ?>>, vector<6xi32>
      vector.print %v48 : vector<6xi32>
      %v49 = arith.cmpi slt, %i14, %c3 : index
      scf.condition(%v49) %i14, %a6, %v46, %a5 : index, memref<6xi32>, memref<6xi32>, memref<6xi32>
    } do {
    ^bb0(%i15: index, %a11: memref<6xi32>, %a12: memref<6xi32>, %a13: memref<6xi32>):
      %v50 = arith.index_cast %i15 : index to i32
      %v51 = memref.alloc() {alignment = 64 : i64} : memref<6xi32>
      memref.copy %a11, %v51 : memref<6xi32> to memref<6xi32>
      memref.store %v50, %v51[%i15] : memref<6xi32>
      %v52 = memref.alloc() {alignment = 64 : i64} : memref<6xi32>
      %v53 = memref.alloc() {alignment = 64 : i64} : memref<6xi32>
      linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%a12, %a11 : memref<6xi32>, memref<6xi32>) outs(%v52, %v53 : memref<6xi32>, memref<6xi32>) {
      ^bb0(%e54: i32, %e55: i32, %e56: i32, %e57: i32):
        %v58 = arith.addi %e54, %e55 : i32
        linalg.yield %v58, %e54 : i32, i32
      }
      memref.dealloc %a12 : memref<6xi32>
      %v59 = memref.alloc() {alignment = 64 : i64} : memref<6xi32>
      linalg.generic {indexing_maps = [affine_map<(d0) -> (((d0 * -1) + 5))>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]} ins(%v52, %v52 : memref<6xi32>, memref<6xi32>) outs(%v59 : memref<6xi32>) {
      ^bb0(%e60: i32, %e61: i32, %e62: i32):
        %v63 = arith.subi %e60, %e61 : i32
        linalg.yield %v63 : i32
      }
      memref.dealloc %v52 : memref<6xi32>
      memref.store %k69, %a13[%c5] : memref<6xi32>
      %v65 = vector.transfer_read %v53[%c0], %k7 {in_bounds = [true]} : memref<6xi32>, vector<6xi32>
      memref.dealloc %v53 : memref<6xi32>
      vector.print %v65 : vector<6xi32>
      %v66 = vector.transfer_read %a11[%c0], %k7 {in_bounds = [true]} : memref<6xi32>, vector<6xi32>
      memref.dealloc %a11 : memref<6xi32>
      vector.print %v66 : vector<6xi32>
      %v67 = arith.addi %i15, %c1 : index
      scf.yield %v67, %v51, %v59, %a13 : index, memref<6xi32>, memref<6xi32>, memref<6xi32>
    }
    %v68 = vector.transfer_read %v9[%c0], %k7 {in_bounds = [true]} : memref<6xi32>, vector<6xi32>
    memref.dealloc %v9 : memref<6xi32>
    vector.print %v68 : vector<6xi32>
    %v69 = vector.transfer_read %v10[%c0], %k7 {in_bounds = [true]} : memref<6xi32>, vector<6xi32>
    memref.dealloc %v10 : memref<6xi32>
    vector.print %v69 : vector<6xi32>
    %v70 = vector.transfer_read %v8[%c0], %k7 {in_bounds = [true]} : memref<6xi32>, vector<6xi32>
    memref.dealloc %v8 : memref<6xi32>
    vector.print %v70 : vector<6xi32>
    %v71 = vector.transfer_read %v3[%c0], %k7 {in_bounds = [true]} : memref<6xi32>, vector<6xi32>
    vector.print %v71 : vector<6xi32>
    %v72 = vector.transfer_read %v3[%c0], %k7 {in_bounds = [true]} : memref<6xi32>, vector<6xi32>
    vector.print %v72 : vector<6xi32>
    func.return
  }
}

