// RUN: xdsl-opt %s -p 'bound-arguments{bounds="x:?x80"}' | filecheck %s

// CHECK:      func.func @f(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
// CHECK:        cf.assert %{{.*}}, "dimension 0 of argument 0 (%x) of @f is over its bound of 16"
// CHECK:        cf.assert %{{.*}}, "dimension 1 of argument 0 (%x) of @f is over its bound of 80"
// CHECK-NEXT:   math.exp
func.func @f(%x: tensor<?x?xf32> {bufferize.bound = array<i64: 16, -1>}) -> tensor<?x?xf32> {
  %y = math.exp %x : tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}
