// RUN: xdsl-opt %s -p 'expand-scalar-ops' | filecheck %s

// CHECK-LABEL: @show
// CHECK:       %[[ROOT:\w+]] = math.sqrt %x
// CHECK:       arith.divf %{{\w+}}, %[[ROOT]]
// CHECK:       func.call @__xb_print_f32
// CHECK:       func.func private @__xb_print_f32(f32)
func.func @show(%x: f32) {
  %r = math.rsqrt %x : f32
  vector.print %r : f32
  return
}
