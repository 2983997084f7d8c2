// RUN: xdsl-opt %s -p 'convert-branches-to-riscv,spill-riscv-registers' | filecheck %s

// The argument crosses a call, so it gets a saved register, which the frame keeps.
// CHECK: riscv.sw {{.*}}!riscv.reg<s1>
// CHECK: riscv.mv {{.*}} -> !riscv.reg<s1>
// CHECK: call g
// CHECK: riscv.lw {{.*}} -> !riscv.reg<s1>
func.func private @g()
func.func @keep(%x: i32) -> i32 {
  func.call @g() : () -> ()
  return %x : i32
}
