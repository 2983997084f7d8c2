// Views, odd element types, and linalg ops whose loops are reordered.
memref.global "private" constant @numbers : memref<4x6xf32> = dense<[[0.0, 1.0, 2.0, 3.0, 4.0, 5.0], [6.0, 7.0, 8.0, 9.0, 10.0, 11.0], [12.0, 13.0, 14.0, 15.0, 16.0, 17.0], [18.0, 19.0, 20.0, 21.0, 22.0, 23.0]]>
memref.global "private" constant @flags : memref<3xi1> = dense<[true, false, true]>
memref.global "private" @nibbles : memref<3xi4> = dense<[-8, 7, -1]>
func.func private @show(%m: memref<?x?xf32, strided<[?, ?], offset: ?>>) {
  %c0 = arith.constant 0 : index
  %pad = arith.constant -1.0 : f32
  %v = vector.transfer_read %m[%c0, %c0], %pad : memref<?x?xf32, strided<[?, ?], offset: ?>>, vector<4x4xf32>
  vector.print %v : vector<4x4xf32>
  return
}
func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %zero = arith.constant 0.0 : f32
  %m = memref.get_global @numbers : memref<4x6xf32>
  %part = memref.subview %m[%c1, %c1] [%c3, %c2] [%c1, %c2] : memref<4x6xf32> to memref<?x?xf32, strided<[?, ?], offset: ?>>
  func.call @show(%part) : (memref<?x?xf32, strided<[?, ?], offset: ?>>) -> ()
  %column = memref.subview %part[0, 1] [%c3, %c1] [1, 1] : memref<?x?xf32, strided<[?, ?], offset: ?>> to memref<?x?xf32, strided<[?, ?], offset: ?>>
  %line = memref.collapse_shape %column [[0, 1]] : memref<?x?xf32, strided<[?, ?], offset: ?>> into memref<?xf32, strided<[?], offset: ?>>
  %row = memref.expand_shape %line [[0, 1]] output_shape [%c1, %c3] : memref<?xf32, strided<[?], offset: ?>> into memref<?x?xf32, strided<[?, ?], offset: ?>>
  func.call @show(%row) : (memref<?x?xf32, strided<[?, ?], offset: ?>>) -> ()
  %turned = memref.reinterpret_cast %m to offset: [%c1], sizes: [%c2, %c3], strides: [%c1, %c2] : memref<4x6xf32> to memref<?x?xf32, strided<[?, ?], offset: ?>>
  %bytes = memref.alloc() : memref<128xi8>
  %c64 = arith.constant 64 : index
  %out = memref.view %bytes[%c64][%c3, %c3] : memref<128xi8> to memref<?x?xf32>
  %any = memref.cast %out : memref<?x?xf32> to memref<?x?xf32, strided<[?, ?], offset: ?>>
  linalg.fill ins(%zero : f32) outs(%out : memref<?x?xf32>)
  linalg.matmul ins(%part, %turned : memref<?x?xf32, strided<[?, ?], offset: ?>>, memref<?x?xf32, strided<[?, ?], offset: ?>>) outs(%out : memref<?x?xf32>)
  linalg.conv_2d ins(%m, %turned : memref<4x6xf32>, memref<?x?xf32, strided<[?, ?], offset: ?>>) outs(%out : memref<?x?xf32>)
  func.call @show(%any) : (memref<?x?xf32, strided<[?, ?], offset: ?>>) -> ()
  %soft = memref.view %bytes[%c0][%c3, %c2] : memref<128xi8> to memref<?x?xf32>
  linalg.softmax dimension(0) ins(%part : memref<?x?xf32, strided<[?, ?], offset: ?>>) outs(%soft : memref<?x?xf32>)
  %shares = memref.cast %soft : memref<?x?xf32> to memref<?x?xf32, strided<[?, ?], offset: ?>>
  func.call @show(%shares) : (memref<?x?xf32, strided<[?, ?], offset: ?>>) -> ()
  memref.dealloc %bytes : memref<128xi8>
  %sums = memref.alloc() : memref<4xf32>
  linalg.fill ins(%zero : f32) outs(%sums : memref<4xf32>)
  linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (3 - i, (j + 4) mod 6)>, affine_map<(i, j) -> (i)>], iterator_types = ["parallel", "reduction"]} ins(%m, %m : memref<4x6xf32>, memref<4x6xf32>) outs(%sums : memref<4xf32>) {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %p = arith.mulf %a, %b : f32
    %s = arith.addf %sum, %p : f32
    linalg.yield %s : f32
  }
  %longer = memref.realloc %sums : memref<4xf32> to memref<9xf32>
  %kept = vector.load %longer[%c0] : memref<9xf32>, vector<4xf32>
  vector.print %kept : vector<4xf32>
  memref.dealloc %longer : memref<9xf32>
  %flags = memref.get_global @flags : memref<3xi1>
  %nibbles = memref.get_global @nibbles : memref<3xi4>
  %three = arith.constant -3 : i4
  memref.store %three, %nibbles[%c1] : memref<3xi4>
  %f = vector.load %flags[%c0] : memref<3xi1>, vector<3xi1>
  %n = vector.load %nibbles[%c0] : memref<3xi4>, vector<3xi4>
  vector.print %f : vector<3xi1>
  vector.print %n : vector<3xi4>
  return
}
