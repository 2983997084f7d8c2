// RUN: xdsl-opt %s -p 'lower-vectors-to-rows' | filecheck %s

// CHECK:     scf.for {{.*}} -> (vector<8xf32>, vector<8xf32>)
// CHECK:     ptr_xdsl.load {{.*}} -> vector<8xf32>
// CHECK:     ptr_xdsl.load {{.*}} -> vector<8xf32>
// CHECK-NOT: memref.alloca
// CHECK:     arith.addf {{.*}} : vector<8xf32>
// CHECK:     arith.addf {{.*}} : vector<8xf32>
func.func @sum(%m: memref<?x8xf32>, %n: index) {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %zero = arith.constant dense<0.0> : vector<2x8xf32>
  %r = scf.for %i = %c0 to %n step %c2 iter_args(%sum = %zero) -> vector<2x8xf32> {
    %v = vector.load %m[%i, %c0] : memref<?x8xf32>, vector<2x8xf32>
    %more = arith.addf %sum, %v : vector<2x8xf32>
    scf.yield %more : vector<2x8xf32>
  }
  vector.store %r, %m[%c0, %c0] : memref<?x8xf32>, vector<2x8xf32>
  return
}
