// FINDS: use after free
func.func private @kernel(tensor<?xf32>) -> tensor<?xf32>
func.func @use(%t: tensor<?xf32>) -> f32 {
  %c0 = arith.constant 0 : index
  %r = func.call @kernel(%t) : (tensor<?xf32>) -> tensor<?xf32>
  %a = tensor.extract %r[%c0] : tensor<?xf32>
  %b = tensor.extract %t[%c0] : tensor<?xf32>
  %s = arith.addf %a, %b : f32
  return %s : f32
}
func.func @main() {
  %k = arith.constant dense<[1.5, 2.0]> : tensor<2xf32>
  %t = tensor.cast %k : tensor<2xf32> to tensor<?xf32>
  %s = func.call @use(%t) : (tensor<?xf32>) -> f32
  vector.print %s : f32
  return
}
// -----
builtin.module {
  memref.global "private" constant @__constant_2xf32 : memref<2xf32> = dense<[1.500000e+00, 2.000000e+00]> {alignment = 64 : i64}
  func.func private @kernel(memref<?xf32>) -> memref<?xf32>
  func.func @use(%t: memref<?xf32>) -> f32 {
    %c0 = arith.constant 0 : index
    %0 = arith.constant 0 : index
    %1 = memref.dim %t, %0 : memref<?xf32>
    %2 = memref.alloc(%1) {alignment = 64 : i64} : memref<?xf32>
    memref.copy %t, %2 : memref<?xf32> to memref<?xf32>
    %r = func.call @kernel(%2) : (memref<?xf32>) -> memref<?xf32>
    memref.dealloc %2 : memref<?xf32>
    %a = memref.load %r[%c0] : memref<?xf32>
    %3, %4, %5, %6 = memref.extract_strided_metadata %r : memref<?xf32> -> memref<f32>, index, index, index
    memref.dealloc %3 : memref<f32>
    %b = memref.load %t[%c0] : memref<?xf32>
    %s = arith.addf %a, %b : f32
    func.return %s : f32
  }
  func.func @main() {
    %k = memref.get_global @__constant_2xf32 : memref<2xf32>
    %t = memref.cast %k : memref<2xf32> to memref<?xf32>
    %c0 = arith.constant 0 : index
    %0 = arith.constant 0 : index
    %1 = memref.dim %t, %0 : memref<?xf32>
    %arena = memref.alloc() {alignment = 64 : i64} : memref<8xi8>
    %2 = arith.constant 0 : index
    %3 = memref.view %arena[%2][%1] : memref<8xi8> to memref<?xf32>
    memref.copy %t, %3 : memref<?xf32> to memref<?xf32>
    %r = func.call @kernel(%3) : (memref<?xf32>) -> memref<?xf32>
    memref.dealloc %arena : memref<8xi8>
    %a = memref.load %r[%c0] : memref<?xf32>
    %4, %5, %6, %7 = memref.extract_strided_metadata %r : memref<?xf32> -> memref<f32>, index, index, index
    memref.dealloc %4 : memref<f32>
    %b = memref.load %t[%c0] : memref<?xf32>
    %s = arith.addf %a, %b : f32
    vector.print %s : f32
    func.return
  }
}
