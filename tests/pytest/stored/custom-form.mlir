builtin.module {
  func.func @fibonacci(%x: memref<64xi32>, %y: memref<64xi32>, %n: index) -> (i32, i32) {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %p, %q = scf.for %i = %c0 to %n step %c1 iter_args(%a = %x, %b = %y) -> (memref<64xi32>, memref<64xi32>) {
      linalg.add ins(%a, %b : memref<64xi32>, memref<64xi32>) outs(%a : memref<64xi32>)
      scf.yield %b, %a : memref<64xi32>, memref<64xi32>
    }
    %first = memref.load %p[%c0] : memref<64xi32>
    %second = memref.load %q[%c0] : memref<64xi32>
    func.return %first, %second : i32, i32
  }
  func.func @main() {
    %n = arith.constant 10 : index
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %0 = arith.constant 1 : i32
    %arena = memref.alloc() {alignment = 64 : i64} : memref<512xi8>
    %1 = arith.constant 0 : index
    %p = memref.view %arena[%1][] : memref<512xi8> to memref<64xi32>
    linalg.fill ins(%0 : i32) outs(%p : memref<64xi32>)
    %2 = arith.constant 1 : i32
    %3 = arith.constant 256 : index
    %q = memref.view %arena[%3][] : memref<512xi8> to memref<64xi32>
    linalg.fill ins(%2 : i32) outs(%q : memref<64xi32>)
    %p_1, %q_1 = scf.for %i = %c0 to %n step %c1 iter_args(%a = %p, %b = %q) -> (memref<64xi32>, memref<64xi32>) {
      linalg.add ins(%a, %b : memref<64xi32>, memref<64xi32>) outs(%a : memref<64xi32>)
      scf.yield %b, %a : memref<64xi32>, memref<64xi32>
    }
    %first = memref.load %p[%c0] : memref<64xi32>
    %second = memref.load %q[%c0] : memref<64xi32>
    memref.dealloc %arena : memref<512xi8>
    vector.print %first : i32
    vector.print %second : i32
    func.return
  }
}

