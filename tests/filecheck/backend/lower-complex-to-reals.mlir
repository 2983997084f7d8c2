// RUN: xdsl-opt %s -p 'lower-complex-to-reals' | filecheck %s

// CHECK:      @conjugate(%[[RE:\w+]]: f32, %[[IM:\w+]]: f32) -> (f32, f32)
// CHECK-NEXT: %[[NEW:\w+]] = arith.negf %[[IM]]
// CHECK-NEXT: return %[[RE]], %[[NEW]]
func.func @conjugate(%z: complex<f32>) -> complex<f32> {
  %r = complex.conj %z : complex<f32>
  return %r : complex<f32>
}
