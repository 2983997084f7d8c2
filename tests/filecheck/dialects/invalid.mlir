// RUN: xdsl-opt %s --split-input-file --verify-diagnostics | filecheck %s

func.func @f() {
  // CHECK: expected one operand for each dynamic dimension
  %0 = tensor.generate {
  ^bb0(%i: index):
    tensor.yield %i : index
  } : tensor<?xindex>
  return
}

// -----

func.func @f(%t: tensor<4xf32>) {
  // CHECK: may only insert into a shared output of its loop
  %0 = scf.forall (%i) in (1) shared_outs(%out = %t) -> tensor<4xf32> {
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %t into %t[0] [4] [1] : tensor<4xf32> into tensor<4xf32>
    }
  }
  return
}

// -----

func.func @f(%m: memref<4xf32>, %c: i1) {
  // CHECK: expected one condition for each memref
  bufferization.dealloc (%m : memref<4xf32>) if (%c, %c)
  return
}

// -----

func.func @f(%m: memref<4xf32>) {
  // CHECK: memref<4xf32> and tensor<5xf32> differ in shape or element type
  %0 = bufferization.to_tensor %m : memref<4xf32> to tensor<5xf32>
  return
}

// -----

func.func @f(%a: memref<4x3xf32>, %x: memref<4xf32>) {
  // CHECK: Operation does not verify
  // CHECK-SAME: 3
  linalg.matvec ins(%a, %x : memref<4x3xf32>, memref<4xf32>) outs(%x : memref<4xf32>)
  return
}

// -----

func.func @f(%plain: tensor<5xf32>, %packed: tensor<3x2xf32>) {
  // CHECK: a partial tile needs a padding value
  %0 = linalg.pack %plain inner_dims_pos = [0] inner_tiles = [2] into %packed : tensor<5xf32> -> tensor<3x2xf32>
  return
}

// -----

func.func @f(%v: vector<2x3xf32>, %acc: vector<3xf32>) {
  // CHECK: expected the source's type without the reduced dimensions
  %0 = vector.multi_reduction <add>, %v, %acc [1] : vector<2x3xf32> to vector<3xf32>
  return
}
