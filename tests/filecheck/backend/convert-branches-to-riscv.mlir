// RUN: xdsl-opt %s -p 'convert-branches-to-riscv' | filecheck %s

// Arguments and results are moved from and to the registers of the convention.
// CHECK:      rv32.get_register : !riscv.reg<a0>
// CHECK:      rv32.get_register : !riscv.reg<a1>
// CHECK:      %[[SUM:\w+]] = riscv.add {{.*}} -> !riscv.reg
// CHECK-NEXT: riscv.mv %[[SUM]] : (!riscv.reg) -> !riscv.reg<a0>
func.func @add(%x: i32, %y: i32) -> i32 {
  %r = arith.addi %x, %y : i32
  return %r : i32
}
