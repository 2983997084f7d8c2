// RUN: xdsl-opt %s -p 'approximate-math' | filecheck %s

// CHECK:      func.call @[[EXP:\w+]](%x)
// CHECK-NEXT: func.call @[[EXP]](
// CHECK:      func.func private @[[EXP]](
// CHECK-NOT:  math.exp
func.func @twice(%x: f32) -> f32 {
  %y = math.exp %x : f32
  %z = math.exp %y : f32
  return %z : f32
}
