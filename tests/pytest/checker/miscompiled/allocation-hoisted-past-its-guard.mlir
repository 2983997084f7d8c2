// FINDS: limit reached: memref.alloc
func.func @f(%t: tensor<?xi32>) -> tensor<?xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %limit = arith.constant 1000 : index
  %n = tensor.dim %t, %c0 : tensor<?xi32>
  %small = arith.cmpi slt, %n, %limit : index
  %r = scf.for %i = %c0 to %c2 step %c1 iter_args(%a = %t) -> tensor<?xi32> {
    %next = scf.if %small -> tensor<?xi32> {
      %e = tensor.empty(%n, %n) : tensor<?x?xi32>
      %table = linalg.broadcast ins(%a : tensor<?xi32>) outs(%e : tensor<?x?xi32>) dimensions = [0]
      %b = linalg.matvec ins(%table, %t : tensor<?x?xi32>, tensor<?xi32>) outs(%a : tensor<?xi32>) -> tensor<?xi32>
      scf.yield %b : tensor<?xi32>
    } else {
      scf.yield %a : tensor<?xi32>
    }
    scf.yield %next : tensor<?xi32>
  }
  return %r : tensor<?xi32>
}

func.func @main() {
  %c0 = arith.constant 0 : index
  %n = arith.constant 1000000 : index
  %one = arith.constant 1 : i32
  %t = tensor.splat %one[%n] : tensor<?xi32>
  %r = func.call @f(%t) : (tensor<?xi32>) -> tensor<?xi32>
  %x = tensor.extract %r[%c0] : tensor<?xi32>
  vector.print %x : i32
  return
}
// -----
builtin.module {
  func.func @f(%t: memref<?xi32>) -> memref<?xi32> {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %limit = arith.constant 1000 : index
    %n = memref.dim %t, %c0 : memref<?xi32>
    %small = arith.cmpi slt, %n, %limit : index
    %0 = arith.constant 0 : index
    %1 = memref.dim %t, %0 : memref<?xi32>
    %2 = memref.alloc(%1) {alignment = 64 : i64} : memref<?xi32>
    memref.copy %t, %2 : memref<?xi32> to memref<?xi32>
    %3 = arith.constant 0 : index
    %4 = memref.dim %t, %3 : memref<?xi32>
    %5 = arith.constant 0 : index
    %6 = memref.dim %t, %5 : memref<?xi32>
    %e = memref.alloc(%4, %6) {alignment = 64 : i64} : memref<?x?xi32>
    scf.for %i = %c0 to %c2 step %c1 {
      scf.if %small {
        linalg.broadcast ins(%2 : memref<?xi32>) outs(%e : memref<?x?xi32>) dimensions = [0]
        linalg.matvec ins(%e, %t : memref<?x?xi32>, memref<?xi32>) outs(%2 : memref<?xi32>)
      } else {
      }
    }
    memref.dealloc %e : memref<?x?xi32>
    func.return %2 : memref<?xi32>
  }
  func.func @main() {
    %c0 = arith.constant 0 : index
    %n = arith.constant 1000000 : index
    %one = arith.constant 1 : i32
    %arena = memref.alloc() {alignment = 64 : i64} : memref<4000008000000xi8>
    %0 = arith.constant 0 : index
    %t = memref.view %arena[%0][%n] : memref<4000008000000xi8> to memref<?xi32>
    linalg.fill ins(%one : i32) outs(%t : memref<?xi32>)
    %c0_1 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %limit = arith.constant 1000 : index
    %n_1 = memref.dim %t, %c0_1 : memref<?xi32>
    %small = arith.cmpi slt, %n_1, %limit : index
    %1 = arith.constant 4000000 : index
    %2 = memref.view %arena[%1][%n] : memref<4000008000000xi8> to memref<?xi32>
    linalg.fill ins(%one : i32) outs(%2 : memref<?xi32>)
    scf.for %i = %c0_1 to %c2 step %c1 {
      scf.if %small {
        %3 = arith.constant 8000000 : index
        %e = memref.view %arena[%3][%n_1, %n_1] : memref<4000008000000xi8> to memref<?x?xi32>
        linalg.broadcast ins(%2 : memref<?xi32>) outs(%e : memref<?x?xi32>) dimensions = [0]
        linalg.matvec ins(%e, %t : memref<?x?xi32>, memref<?xi32>) outs(%2 : memref<?xi32>)
      } else {
      }
    }
    %x = memref.load %2[%c0] : memref<?xi32>
    memref.dealloc %arena : memref<4000008000000xi8>
    vector.print %x : i32
    func.return
  }
}
