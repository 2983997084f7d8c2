"builtin.module"() ({
  "func.func"() <{sym_name = "fibonacci", function_type = (memref<64xi32>, memref<64xi32>, index) -> (i32, i32)}> ({
  ^bb0(%x: memref<64xi32> loc(unknown), %y: memref<64xi32> loc(unknown), %n: index loc(unknown)):
    %c0 = "arith.constant"() <{value = 0 : index}> : () -> index loc("fibonacci.mlir":4:9)
    %c1 = "arith.constant"() <{value = 1 : index}> : () -> index loc("fibonacci.mlir":5:9)
    %p, %q = "scf.for"(%c0, %n, %c1, %x, %y) ({
    ^bb0(%i: index loc(unknown), %a: memref<64xi32> loc(unknown), %b: memref<64xi32> loc(unknown)):
      "linalg.add"(%a, %b, %a) <{operandSegmentSizes = array<i32: 2, 1>}> ({
      ^bb0(%0: i32 loc(unknown), %1: i32 loc(unknown), %2: i32 loc(unknown)):
        %3 = "arith.addi"(%0, %1) <{overflowFlags = #arith.overflow<none>}> : (i32, i32) -> i32 loc(unknown)
        "linalg.yield"(%3) : (i32) -> () loc(unknown)
      }) : (memref<64xi32>, memref<64xi32>, memref<64xi32>) -> () loc("fibonacci.mlir":8:12)
      "scf.yield"(%b, %a) : (memref<64xi32>, memref<64xi32>) -> () loc("fibonacci.mlir":9:5)
    }) : (index, index, index, memref<64xi32>, memref<64xi32>) -> (memref<64xi32>, memref<64xi32>) loc("fibonacci.mlir":6:12)
    %first = "memref.load"(%p, %c0) : (memref<64xi32>, index) -> i32 loc("fibonacci.mlir":11:12)
    %second = "memref.load"(%q, %c0) : (memref<64xi32>, index) -> i32 loc("fibonacci.mlir":12:13)
    "func.return"(%first, %second) : (i32, i32) -> () loc("fibonacci.mlir":13:3)
  }) : () -> () loc("fibonacci.mlir":3:1)
  "func.func"() <{sym_name = "main", function_type = () -> ()}> ({
    %n = "arith.constant"() <{value = 10 : index}> : () -> index loc("fibonacci.mlir":18:8)
    %c0 = "arith.constant"() <{value = 0 : index}> : () -> index loc("fibonacci.mlir":4:9)
    %c1 = "arith.constant"() <{value = 1 : index}> : () -> index loc("fibonacci.mlir":5:9)
    %0 = "arith.constant"() <{value = 1 : i32}> : () -> i32 loc("fibonacci.mlir":6:12)
    %arena = "memref.alloc"() <{alignment = 64 : i64, operandSegmentSizes = array<i32: 0, 0>}> : () -> memref<512xi8> loc(fused<"bufferize.reason">["fibonacci.mlir":6:12, "an arena: one block that holds 2 temporary buffers, which share space when they are not live at the same time"(unknown), ""(unknown)])
    %1 = "arith.constant"() <{value = 0 : index}> : () -> index loc(fused<"bufferize.reason">["fibonacci.mlir":6:12, "scf.for would have to copy a tensor whose elements are all equal, so it gets a buffer of its own that is filled instead"("fibonacci.mlir":6:12), ""(unknown)])
    %p = "memref.view"(%arena, %1) : (memref<512xi8>, index) -> memref<64xi32> loc(fused<"bufferize.reason">["fibonacci.mlir":6:12, "scf.for would have to copy a tensor whose elements are all equal, so it gets a buffer of its own that is filled instead"("fibonacci.mlir":6:12), ""(unknown)])
    "linalg.fill"(%0, %p) <{operandSegmentSizes = array<i32: 1, 1>}> ({
    ^bb0(%2: i32 loc(unknown), %3: i32 loc(unknown)):
      "linalg.yield"(%2) : (i32) -> () loc(unknown)
    }) : (i32, memref<64xi32>) -> () loc("fibonacci.mlir":6:12)
    %4 = "arith.constant"() <{value = 1 : i32}> : () -> i32 loc("fibonacci.mlir":6:12)
    %5 = "arith.constant"() <{value = 256 : index}> : () -> index loc(fused<"bufferize.reason">["fibonacci.mlir":6:12, "scf.for would have to copy a tensor whose elements are all equal, so it gets a buffer of its own that is filled instead"("fibonacci.mlir":6:12), ""(unknown)])
    %q = "memref.view"(%arena, %5) : (memref<512xi8>, index) -> memref<64xi32> loc(fused<"bufferize.reason">["fibonacci.mlir":6:12, "scf.for would have to copy a tensor whose elements are all equal, so it gets a buffer of its own that is filled instead"("fibonacci.mlir":6:12), ""(unknown)])
    "linalg.fill"(%4, %q) <{operandSegmentSizes = array<i32: 1, 1>}> ({
    ^bb0(%6: i32 loc(unknown), %7: i32 loc(unknown)):
      "linalg.yield"(%6) : (i32) -> () loc(unknown)
    }) : (i32, memref<64xi32>) -> () loc("fibonacci.mlir":6:12)
    %p_1, %q_1 = "scf.for"(%c0, %n, %c1, %p, %q) ({
    ^bb0(%i: index loc(unknown), %a: memref<64xi32> loc(unknown), %b: memref<64xi32> loc(unknown)):
      "linalg.add"(%a, %b, %a) <{operandSegmentSizes = array<i32: 2, 1>}> ({
      ^bb0(%8: i32 loc(unknown), %9: i32 loc(unknown), %10: i32 loc(unknown)):
        %11 = "arith.addi"(%8, %9) <{overflowFlags = #arith.overflow<none>}> : (i32, i32) -> i32 loc(unknown)
        "linalg.yield"(%11) : (i32) -> () loc(unknown)
      }) : (memref<64xi32>, memref<64xi32>, memref<64xi32>) -> () loc("fibonacci.mlir":8:12)
      "scf.yield"(%b, %a) : (memref<64xi32>, memref<64xi32>) -> () loc("fibonacci.mlir":9:5)
    }) : (index, index, index, memref<64xi32>, memref<64xi32>) -> (memref<64xi32>, memref<64xi32>) loc("fibonacci.mlir":6:12)
    %first = "memref.load"(%p, %c0) : (memref<64xi32>, index) -> i32 loc("fibonacci.mlir":11:12)
    %second = "memref.load"(%q, %c0) : (memref<64xi32>, index) -> i32 loc("fibonacci.mlir":12:13)
    "memref.dealloc"(%arena) : (memref<512xi8>) -> () loc("fibonacci.mlir":12:13)
    "vector.print"(%first) : (i32) -> () loc("fibonacci.mlir":20:3)
    "vector.print"(%second) : (i32) -> () loc("fibonacci.mlir":21:3)
    "func.return"() : () -> () loc("fibonacci.mlir":22:3)
  }) : () -> () loc("fibonacci.mlir":16:1)
}) : () -> () loc("fibonacci.mlir":1:1)

