// EXPECT: 7
func.func @f(%c: i1) {
  %c0 = arith.constant 0 : index
  %v = arith.constant 7 : i32
  %address = scf.if %c -> (index) {
    %m = memref.alloc() : memref<4xi32>
    memref.store %v, %m[%c0] : memref<4xi32>
    %p = memref.extract_aligned_pointer_as_index %m : memref<4xi32> -> index
    scf.yield %p : index
  } else {
    scf.yield %c0 : index
  }
  %i = arith.index_cast %address : index to i64
  %p = llvm.inttoptr %i : i64 to !llvm.ptr
  %x = llvm.load %p : !llvm.ptr -> i32
  vector.print %x : i32
  return
}
func.func @main() {
  %true = arith.constant true
  func.call @f(%true) : (i1) -> ()
  return
}
