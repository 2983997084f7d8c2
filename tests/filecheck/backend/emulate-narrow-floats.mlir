// RUN: xdsl-opt %s -p 'emulate-narrow-floats' | filecheck %s

// CHECK-LABEL: @widen(%{{\w+}}: i16) -> f32
// CHECK:       arith.shli
// CHECK-NEXT:  arith.bitcast %{{\w+}} : i32 to f32
func.func @widen(%x: bf16) -> f32 {
  %r = arith.extf %x : bf16 to f32
  return %r : f32
}
