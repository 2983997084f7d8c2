// EXPECT: 1
memref.global "private" @box : memref<memref<i32>> = uninitialized
func.func private @clobber() {
  %nine = arith.constant 9 : i32
  %box = memref.get_global @box : memref<memref<i32>>
  %m = memref.load %box[] : memref<memref<i32>>
  memref.store %nine, %m[] : memref<i32>
  return
}
func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %one = arith.constant 1 : i32
  %init = arith.constant dense<0> : tensor<i32>
  %m = memref.alloc() : memref<i32>
  %box = memref.get_global @box : memref<memref<i32>>
  memref.store %m, %box[] : memref<memref<i32>>
  %r = scf.for %i = %c0 to %c2 step %c1 iter_args(%a = %init) -> (tensor<i32>) {
    memref.store %one, %m[] : memref<i32>
    %t = bufferization.to_tensor %m : memref<i32> to tensor<i32>
    func.call @clobber() : () -> ()
    scf.yield %t : tensor<i32>
  }
  %x = tensor.extract %r[] : tensor<i32>
  vector.print %x : i32
  return
}
