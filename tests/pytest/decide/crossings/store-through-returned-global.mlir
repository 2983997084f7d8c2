// EXPECT: 7
memref.global "private" @state : memref<4xi32> = dense<0>
func.func @state_of() -> memref<4xi32> {
  %m = memref.get_global @state : memref<4xi32>
  return %m : memref<4xi32>
}
func.func @main() {
  %c0 = arith.constant 0 : index
  %v = arith.constant 7 : i32
  %a = func.call @state_of() : () -> memref<4xi32>
  memref.store %v, %a[%c0] : memref<4xi32>
  %b = func.call @state_of() : () -> memref<4xi32>
  %x = memref.load %b[%c0] : memref<4xi32>
  vector.print %x : i32
  return
}
