// RUN: xdsl-opt %s --print-op-generic | xdsl-opt | xdsl-opt -p compose-slices | filecheck %s

func.func @branches(%i: index, %n: index, %x: f32) -> f32 {
  affine.if affine_set<(d0) : (d0 - 1 >= 0)>(%i) {
    vector.print %x : f32
  }
  // CHECK: %r = affine.if affine_set<{{.*}}>(%i)[%n] -> f32 {
  %r = affine.if affine_set<(d0)[s0] : (d0 - s0 == 0, d0 mod 2 == 0)>(%i)[%n] -> f32 {
    affine.yield %x : f32
  } else {
    %y = arith.negf %x : f32
    affine.yield %y : f32
  } {note}
  return %r : f32
}

func.func @accesses(%m: memref<?x?xf32>, %n: index) {
  affine.for %i = 0 to %n {
    %ij:2 = affine.delinearize_index %i into (4) : index, index
    // CHECK: affine.load %m[%i + symbol(%n) * 2, %i floordiv 2] {note} :
    %x = affine.load %m[%i + symbol(%n) * 2, %i floordiv 2] {note} : memref<?x?xf32>
    affine.store %x, %m[symbol(%n) - %i, %ij#1] : memref<?x?xf32>
    %v = affine.vector_load %m[%i, 0] : memref<?x?xf32>, vector<4xf32>
    affine.vector_store %v, %m[0, %i] {note} : memref<?x?xf32>, vector<4xf32>
    affine.prefetch %m[%i, %i + 8], read, locality<3>, data : memref<?x?xf32>
  }
  return
}

func.func @parallel(%m: memref<?x?xf32>, %n: index) -> (f32, f32) {
  affine.parallel (%i) = (0) to (8) {
    // CHECK: (%j, %k) = (max(%i, 2), 0) to (min(symbol(%n), %i + 4, 9), symbol(%n)) step (1, 2) {
    affine.parallel (%j, %k) = (max(%i, 2), 0) to (min(symbol(%n), %i + 4, 9), symbol(%n)) step (1, 2) {
      %x = affine.load %m[%j, %k] : memref<?x?xf32>
    } {note}
  }
  // CHECK: reduce ("addf", "maximumf") -> (f32, f32) {
  %r:2 = affine.parallel (%i) = (0) to (symbol(%n)) reduce ("addf", "maximumf") -> (f32, f32) {
    %x = affine.load %m[%i, 0] : memref<?x?xf32>
    affine.yield %x, %x : f32, f32
  }
  return %r#0, %r#1 : f32, f32
}

func.func @bases(%i: index, %n: index) -> index {
  %a:3 = affine.delinearize_index %i into (2, %n, 4) : index, index, index
  // CHECK: affine.linearize_index disjoint [{{.*}}] by (%n, 4) : index
  %b = affine.linearize_index disjoint [%a#0, %a#1, %a#2] by (%n, 4) : index
  %c = affine.linearize_index [%b, %i] by (3, %n) {note} : index
  return %c : index
}

func.func @dma(%a: memref<64xf32>, %b: memref<16xf32, 1>, %tag: memref<1xi32>, %n: index) {
  affine.for %i = 0 to 4 {
    affine.dma_start %a[%i * 16], %b[0], %tag[0], %n : memref<64xf32>, memref<16xf32, 1>, memref<1xi32>
    affine.dma_start %a[%i], %b[0], %tag[0], %n, %n, %n : memref<64xf32>, memref<16xf32, 1>, memref<1xi32>
    // CHECK: affine.dma_wait %tag[0], %n : memref<1xi32>
    affine.dma_wait %tag[0], %n : memref<1xi32>
  }
  return
}
