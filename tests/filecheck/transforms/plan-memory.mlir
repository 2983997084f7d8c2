// RUN: xdsl-opt -p 'plan-memory' %s | filecheck %s

// Three buffers share one arena. %a is dead before %c is written, so both start at 0.
func.func @three(%in: memref<16xf32>, %out: memref<8xf32>) {
  %a = memref.alloc() : memref<16xf32>
  memref.copy %in, %a : memref<16xf32> to memref<16xf32>
  %half = memref.subview %a[0] [8] [1] : memref<16xf32> to memref<8xf32, strided<[1]>>
  %b = memref.alloc() : memref<8xf32>
  memref.copy %half, %b : memref<8xf32, strided<[1]>> to memref<8xf32>
  %c = memref.alloc() : memref<8xf32>
  memref.copy %b, %c : memref<8xf32> to memref<8xf32>
  memref.copy %c, %out : memref<8xf32> to memref<8xf32>
  return
}

// CHECK:      func.func @three(%in: memref<16xf32>, %out: memref<8xf32>) {
// CHECK-NEXT:   %arena = memref.alloc() {alignment = 64 : i64, bufferize.arena} : memref<96xi8>
// CHECK-NEXT:   %0 = arith.constant 0 : index
// CHECK-NEXT:   %a = memref.view %arena[%0][] : memref<96xi8> to memref<16xf32>
// CHECK-NEXT:   memref.copy %in, %a : memref<16xf32> to memref<16xf32>
// CHECK-NEXT:   %half = memref.subview %a[0] [8] [1] : memref<16xf32> to memref<8xf32, strided<[1]>>
// CHECK-NEXT:   %1 = arith.constant 64 : index
// CHECK-NEXT:   %b = memref.view %arena[%1][] : memref<96xi8> to memref<8xf32>
// CHECK-NEXT:   memref.copy %half, %b : memref<8xf32, strided<[1]>> to memref<8xf32>
// CHECK-NEXT:   %2 = arith.constant 0 : index
// CHECK-NEXT:   %c = memref.view %arena[%2][] : memref<96xi8> to memref<8xf32>
// CHECK-NEXT:   memref.copy %b, %c : memref<8xf32> to memref<8xf32>
// CHECK-NEXT:   memref.copy %c, %out : memref<8xf32> to memref<8xf32>
// CHECK-NEXT:   func.return
// CHECK-NEXT: }
