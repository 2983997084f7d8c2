// RUN: xdsl-opt %s --print-op-generic | xdsl-opt | xdsl-opt | filecheck %s

func.func @memrefs(%m: memref<4x8xf32>, %i: index, %x: f32, %t: memref<1xi32>) {
  // CHECK: memref.transpose %m (d0, d1) -> (d1, d0) :
  %a = memref.transpose %m (i, j) -> (j, i) : memref<4x8xf32> to memref<8x4xf32, strided<[1, 8]>>
  memref.prefetch %m[%i, %i], write, locality<1>, instr : memref<4x8xf32>
  %b = memref.atomic_rmw addf %x, %m[%i, %i] : (f32, memref<4x8xf32>) -> f32
  %c = memref.generic_atomic_rmw %m[%i, %i] : memref<4x8xf32> {
  ^bb0(%o: f32):
    memref.atomic_yield %o : f32
  }
  %d:2 = memref.distinct_objects %m, %t : memref<4x8xf32>, memref<1xi32>
  return
}
func.func @vectors_and_flags(%m: memref<4x8xf32>, %i: index, %v: vector<4xf32>, %k: vector<4xi1>, %w: vector<2x4xf32>, %x: f32, %y: f64, %n: i32) {
  vector.compressstore %m[%i, %i], %k, %v {alignment = 4} : memref<4x8xf32>, vector<4xi1>, vector<4xf32>
  %a = vector.expandload %m[%i, %i], %k, %v : memref<4x8xf32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  %b = vector.interleave %v, %v : vector<4xf32> -> vector<8xf32>
  %c, %d = vector.deinterleave %v : vector<4xf32> -> vector<2xf32>
  // CHECK: vector.scan <add>, %w, %v {
  %e:2 = vector.scan <add>, %w, %v {inclusive = true, reduction_dim = 0 : i64} : vector<2x4xf32>, vector<4xf32>
  %f:4 = vector.to_elements %v : vector<4xf32>
  %g = vector.type_cast %m : memref<4x8xf32> to memref<vector<4x8xf32>>
  %h = vector.vscale
  %sv = vector.broadcast %x : f32 to vector<[8]xf32>
  %si = vector.scalable.insert %v, %sv[4] : vector<4xf32> into vector<[8]xf32>
  %se = vector.scalable.extract %si[0] : vector<4xf32> from vector<[8]xf32>
  %ml = vector.maskedload %m[%i, %i], %k, %v {alignment = 4} : memref<4x8xf32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  // CHECK: arith.truncf %y toward_zero fastmath<contract> : f64 to f32
  %o = arith.truncf %y toward_zero fastmath<contract> : f64 to f32
  %p = arith.extf %x fastmath<contract> : f32 to f64
  // CHECK: arith.shrsi %n, %n exact : i32
  %q = arith.shrsi %n, %n exact : i32
  %r = arith.divui %n, %n : i32
  %t1 = arith.constant true
  // CHECK: cf.cond_br %t1 weights([60, 40]),
  cf.cond_br %t1 weights([60, 40]), ^a, ^a
^a:
  return
}
func.func @launch(%c: index, %b: i32) {
  %t = gpu.wait async
  // CHECK: "gpu.launch"
  %u = gpu.launch async [%t] clusters(%cx, %cy, %cz) in (%a1 = %c, %a2 = %c, %a3 = %c) blocks(%bx, %by, %bz) in (%gx = %c, %gy = %c, %gz = %c) threads(%tx, %ty, %tz) in (%sx = %c, %sy = %c, %sz = %c) dynamic_shared_memory_size %b module(@a) function(@b) workgroup(%w: memref<4xf32, 3 : i64>) private(%p: memref<1xf32, 5>) {
    %all:6 = builtin.unrealized_conversion_cast %cx, %a1, %bx, %gx, %tx, %sx : index, index, index, index, index, index to i1, i1, i1, i1, i1, i1
    %i = gpu.thread_id x
    gpu.barrier
    gpu.terminator
  } {note}
  return
}
