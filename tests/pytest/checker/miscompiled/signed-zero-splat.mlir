// FINDS: output 1 (print) is inf, not -inf
func.func @main() {
  %c1 = arith.constant 1 : index
  %one = arith.constant 1.0 : f32
  %t = arith.constant dense<[0.0, -0.0]> : tensor<2xf32>
  %x = tensor.extract %t[%c1] : tensor<2xf32>
  %y = arith.divf %one, %x : f32
  vector.print %y : f32
  return
}
// -----
builtin.module {
  memref.global "private" constant @__constant_2xf32 : memref<2xf32> = dense<0.000000e+00> {alignment = 64 : i64}
  func.func @main() {
    %c1 = arith.constant 1 : index
    %one = arith.constant 1.000000e+00 : f32
    %t = memref.get_global @__constant_2xf32 : memref<2xf32>
    %x = memref.load %t[%c1] : memref<2xf32>
    %y = arith.divf %one, %x : f32
    vector.print %y : f32
    func.return
  }
}
