// RUN: xdsl-opt %s -p 'convert-branches-to-llvm' | filecheck %s

// A public function gets MLIR's two entry points, which call one body.
// CHECK:      llvm.func internal @xb.body.add(
// CHECK-NEXT: llvm.add
// CHECK:      llvm.func @add(
// CHECK-NEXT: llvm.call @xb.body.add(
// CHECK:      llvm.func @_mlir_ciface_add(
// CHECK-NEXT: llvm.call @xb.body.add(
func.func @add(%x: i32, %y: i32) -> i32 {
  %r = arith.addi %x, %y : i32
  return %r : i32
}
