// RUN: xdsl-opt %s -p 'lower-to-riscv' -t riscv-asm | filecheck %s

// CHECK:      copy:
// CHECK:      flw [[X:\w+]], 0(
// CHECK:      fsw [[X]], 0(
// CHECK:      ret
func.func @copy(%a: memref<4xf32>, %b: memref<4xf32>) {
  memref.copy %a, %b : memref<4xf32> to memref<4xf32>
  return
}
