// EXPECT: 7
func.func private @head(%m: memref<4xi32>) -> memref<2xi32, strided<[1]>> {
  %v = memref.subview %m[0] [2] [1] : memref<4xi32> to memref<2xi32, strided<[1]>>
  return %v : memref<2xi32, strided<[1]>>
}
func.func @main() {
  %c0 = arith.constant 0 : index
  %one = arith.constant 1 : i32
  %v = arith.constant 7 : i32
  %m = memref.alloc() : memref<4xi32>
  memref.store %one, %m[%c0] : memref<4xi32>
  %h = func.call @head(%m) : (memref<4xi32>) -> memref<2xi32, strided<[1]>>
  memref.store %v, %h[%c0] : memref<2xi32, strided<[1]>>
  %x = memref.load %m[%c0] : memref<4xi32>
  vector.print %x : i32
  return
}
