// RUN: xdsl-opt %s --print-op-generic | xdsl-opt | xdsl-opt | filecheck %s

// CHECK: "memref.global"() <{{.*}}initial_value = dense<[1, 2]> : tensor<2xi32>
memref.global "private" constant @table : memref<2xi32> = dense<[1, 2]> {alignment = 64 : i64}
memref.global "private" constant @flags : memref<2xi1> = dense<[true, false]>
memref.global "private" constant @half : memref<f32> = dense<0.5>
memref.global @state : memref<2x2xf32, 1> = uninitialized
memref.global "private" @elsewhere : memref<2xf32>

func.func @views(%m: memref<?x8xf32>, %u: memref<*xf32>, %bytes: memref<64xi8>, %shape: memref<1xindex>, %n: index, %c: i1) {
  %g = memref.get_global @table : memref<2xi32>
  %a = memref.alloc(%n) {alignment = 64 : i64} : memref<?xf32>
  %b = memref.alloca() : memref<4x8xf32>
  %l = memref.alloc()[%n] : memref<4xf32, affine_map<(d0)[s0] -> (d0 + s0)>>
  // CHECK: "memref.copy"(%m, %b) : (memref<?x8xf32>, memref<4x8xf32>) -> ()
  memref.copy %m, %b : memref<?x8xf32> to memref<4x8xf32>
  memref.copy %u, %u : memref<*xf32> to memref<*xf32>
  // CHECK: "memref.cast"(%m) : (memref<?x8xf32>) -> memref<*xf32>
  %0 = memref.cast %m : memref<?x8xf32> to memref<*xf32>
  %1 = memref.dim %u, %n : memref<*xf32>
  // CHECK: "memref.rank"(%u)
  %2 = memref.rank %u : memref<*xf32>
  %3 = memref.subview %m[%n, 1] [1, 4] [1, %n] : memref<?x8xf32> to memref<4xf32, strided<[?], offset: ?>>
  %4 = memref.view %bytes[%n][%n] : memref<64xi8> to memref<?x2xf32>
  // CHECK: memref.reinterpret_cast %u to offset: [%n], sizes: [4], strides: [1]
  %5 = memref.reinterpret_cast %u to offset: [%n], sizes: [4], strides: [1] : memref<*xf32> to memref<4xf32, strided<[1], offset: ?>>
  %6 = memref.expand_shape %a [[0, 1]] output_shape [%n, 2] : memref<?xf32> into memref<?x2xf32>
  %7 = memref.collapse_shape %m [[0, 1]] : memref<?x8xf32> into memref<?xf32>
  // CHECK: memref.reshape %b(%shape) : (memref<4x8xf32>, memref<1xindex>) -> memref<32xf32>
  %8 = memref.reshape %b(%shape) : (memref<4x8xf32>, memref<1xindex>) -> memref<32xf32>
  %base, %offset, %size, %stride = memref.extract_strided_metadata %3 : memref<4xf32, strided<[?], offset: ?>> -> memref<f32>, index, index, index
  %base0, %offset0 = memref.extract_strided_metadata %base : memref<f32> -> memref<f32>, index
  %9 = memref.extract_aligned_pointer_as_index %u : memref<*xf32> -> index
  %10 = memref.memory_space_cast %u : memref<*xf32> to memref<*xf32, 1>
  %11 = memref.memory_space_cast %b : memref<4x8xf32> to memref<4x8xf32, #gpu.address_space<workgroup>>
  // CHECK: memref.realloc %a(%n) {alignment = 8 : i64} : memref<?xf32> to memref<?xf32>
  %12 = memref.realloc %a(%n) {alignment = 8 : i64} : memref<?xf32> to memref<?xf32>
  %13 = arith.select %c, %12, %7 : memref<?xf32>
  %14 = memref.load %13[%n] {alignment = 4 : i64} : memref<?xf32>
  memref.store %14, %13[%n] {nontemporal = true} : memref<?xf32>
  memref.dealloc %12 : memref<?xf32>
  return
}
