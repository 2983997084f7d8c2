builtin.module {
  memref.global "private" constant @__constant_64xi32 : memref<64xi32> = dense<1> {alignment = 64 : i64} loc("fibonacci.mlir":17:11)
  func.func @fibonacci(%x: tensor<64xi32> loc(unknown), %y: tensor<64xi32> loc(unknown), %n: index loc(unknown)) -> (i32, i32) {
    %0 = bufferization.to_buffer %y read_only : tensor<64xi32> to memref<64xi32, strided<[?], offset: ?>> loc("fibonacci.mlir":6:12)
    %1 = bufferization.to_buffer %x read_only : tensor<64xi32> to memref<64xi32, strided<[?], offset: ?>> loc("fibonacci.mlir":6:12)
    %c0 = arith.constant 0 : index loc("fibonacci.mlir":4:9)
    %c1 = arith.constant 1 : index loc("fibonacci.mlir":5:9)
    %p, %q = scf.for %i = %c0 to %n step %c1 iter_args(%a = %1, %b = %0) -> (memref<64xi32, strided<[?], offset: ?>>, memref<64xi32, strided<[?], offset: ?>>) {
      %e = memref.alloc() {alignment = 64 : i64} : memref<64xi32> loc(fused<"bufferize.reason">["fibonacci.mlir":7:10, "linalg.add starts from a new tensor, not from one that exists"("fibonacci.mlir":8:12), "give it a tensor of this shape that is no longer read, if there is one"(unknown)])
      linalg.add ins(%a, %b : memref<64xi32, strided<[?], offset: ?>>, memref<64xi32, strided<[?], offset: ?>>) outs(%e : memref<64xi32>) loc("fibonacci.mlir":8:12)
      %2 = memref.cast %e : memref<64xi32> to memref<64xi32, strided<[?], offset: ?>> loc("fibonacci.mlir":9:5)
      scf.yield %b, %2 : memref<64xi32, strided<[?], offset: ?>>, memref<64xi32, strided<[?], offset: ?>> loc("fibonacci.mlir":9:5)
    } loc("fibonacci.mlir":6:12)
    %first = memref.load %p[%c0] : memref<64xi32, strided<[?], offset: ?>> loc("fibonacci.mlir":11:12)
    %second = memref.load %q[%c0] : memref<64xi32, strided<[?], offset: ?>> loc("fibonacci.mlir":12:13)
    func.return %first, %second : i32, i32 loc("fibonacci.mlir":13:3)
  } loc("fibonacci.mlir":3:1)
  func.func @main() {
    %ones = memref.get_global @__constant_64xi32 : memref<64xi32> loc("fibonacci.mlir":17:11)
    %n = arith.constant 10 : index loc("fibonacci.mlir":18:8)
    %0 = bufferization.to_tensor %ones : memref<64xi32> to tensor<64xi32> loc("fibonacci.mlir":19:21)
    %1 = bufferization.to_tensor %ones : memref<64xi32> to tensor<64xi32> loc("fibonacci.mlir":19:21)
    %first, %second = func.call @fibonacci(%0, %1, %n) : (tensor<64xi32>, tensor<64xi32>, index) -> (i32, i32) loc("fibonacci.mlir":19:21)
    vector.print %first : i32 loc("fibonacci.mlir":20:3)
    vector.print %second : i32 loc("fibonacci.mlir":21:3)
    func.return loc("fibonacci.mlir":22:3)
  } loc("fibonacci.mlir":16:1)
} loc("fibonacci.mlir":1:1)

