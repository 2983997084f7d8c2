// Loops at the edges of their types, switches, and regions of several blocks.
func.func private @choose(%k: i32) -> i32 {
  %ten = arith.constant 10 : i32
  cf.switch %k : i32, [default: ^other, -1: ^done(%ten : i32), 2: ^done(%k : i32)]
^done(%r: i32):
  return %r : i32
^other:
  %big = arith.cmpi sgt, %k, %ten : i32
  cf.cond_br %big, ^done(%ten : i32), ^done(%k : i32)
}
func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c5 = arith.constant 5 : index
  %low = arith.constant -120 : i8
  %high = arith.constant 127 : i8
  %step = arith.constant 100 : i8
  scf.for %i = %low to %high step %step : i8 {
    vector.print %i : i8
  }
  scf.for unsigned %i = %step to %low step %step : i8 {
    vector.print %i : i8
  }
  scf.for %i = %c0 to %c5 step %c1 {
    %k = scf.index_switch %i -> i32
    case 1 {
      %v = arith.constant -1 : i32
      scf.yield %v : i32
    }
    case 3 {
      %v = arith.constant 44 : i32
      scf.yield %v : i32
    }
    default {
      %v = arith.index_cast %i : index to i32
      scf.yield %v : i32
    }
    %r = func.call @choose(%k) : (i32) -> i32
    vector.print %r : i32
    %x = affine.apply affine_map<(d) -> ((d - 3) mod 4 * 100 + (d - 3) floordiv 2 * 10 + (d - 3) ceildiv 2 + 50)>(%i)
    %y = affine.max affine_map<(d)[s] -> (d - 4, 1 - d, s - 3)>(%i)[%c2]
    %signed = arith.index_cast %y : index to i32
    vector.print %x : index
    vector.print %signed : i32
  }
  %nothing = ub.poison : memref<2xindex>
  %total = "affine.for"(%c0) <{lowerBoundMap = affine_map<() -> (0)>, upperBoundMap = affine_map<() -> (7)>, step = 2 : index, operandSegmentSizes = array<i32: 0, 0, 1>}> ({
  ^bb0(%i: index, %t: index):
    %next = "affine.if"(%i, %c5) <{condition = affine_set<(d)[s] : (d - 1 >= 0, s - d >= 0)>}> ({
      %more = arith.addi %t, %i : index
      "affine.yield"(%more) : (index) -> ()
    }, {
      "affine.yield"(%t) : (index) -> ()
    }) : (index, index) -> index
    "affine.yield"(%next) : (index) -> ()
  }) : (index) -> index
  vector.print %total : index
  %sum = scf.parallel (%i, %j) = (%c0, %c1) to (%c5, %c5) step (%c2, %c1) init (%c1) -> index {
    %p = arith.muli %i, %j : index
    scf.reduce(%p : index) {
    ^bb0(%a: index, %b: index):
      %s = arith.addi %a, %b : index
      scf.reduce.return %s : index
    }
  }
  vector.print %sum : index
  %m = memref.alloca(%c5) : memref<?xindex>
  scf.forall (%i) in (%c5) {
    %r = scf.execute_region -> index {
      %small = arith.cmpi ult, %i, %c2 : index
      cf.cond_br %small, ^one, ^two
    ^one:
      scf.yield %c5 : index
    ^two:
      scf.yield %i : index
    }
    memref.store %r, %m[%i] : memref<?xindex>
  }
  %all = vector.load %m[%c0] : memref<?xindex>, vector<5xindex>
  vector.print %all : vector<5xindex>
  return
}
