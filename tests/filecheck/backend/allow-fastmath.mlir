// RUN: xdsl-opt %s -p 'allow-fastmath' | filecheck %s

// The second sum is seen by another op, as in compensated summation.
// CHECK: %more = arith.addf %sum, %x fastmath<reassoc,contract>
// CHECK: %next = arith.addf %kept, %x fastmath<contract>
func.func @sums(%x: f32, %n: index, %one: index) -> f32 {
  %r:2 = scf.for %i = %one to %n step %one iter_args(%sum = %x, %kept = %x) -> (f32, f32) {
    %more = arith.addf %sum, %x : f32
    %next = arith.addf %kept, %x : f32
    %lost = arith.subf %next, %kept : f32
    scf.yield %more, %next : f32, f32
  }
  return %r#0 : f32
}
