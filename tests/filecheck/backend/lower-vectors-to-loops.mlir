// RUN: xdsl-opt %s -p 'lower-vectors-to-loops' | filecheck %s

// A vector result is returned through an argument.
// CHECK-LABEL: @negate(
// CHECK-SAME:  memref<4xf32>, %[[OUT:\w+]]: memref<4xf32>) {
// CHECK:       %[[NEGATED:\w+]] = arith.negf %{{\w+}} : f32
// CHECK-NEXT:  memref.store %[[NEGATED]]
// CHECK:       memref.store %{{\w+}}, %[[OUT]]
func.func @negate(%v: vector<4xf32>) -> vector<4xf32> {
  %r = arith.negf %v : vector<4xf32>
  return %r : vector<4xf32>
}
