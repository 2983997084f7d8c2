// RUN: xdsl-opt %s -p 'bufferize{allow-unknown-ops}' --split-input-file --verify-diagnostics | filecheck %s

func.func private @same(%t: tensor<4xi32>) -> tensor<4xi32> {
  return %t : tensor<4xi32>
}
func.func @address() -> ((tensor<4xi32>) -> tensor<4xi32>) {
  // CHECK: error: @same is used as a value, so it must keep its tensors
  %f = func.constant @same : (tensor<4xi32>) -> tensor<4xi32>
  return %f : (tensor<4xi32>) -> tensor<4xi32>
}

// -----

func.func @leaks(%f: () -> memref<4xi32>) {
  // CHECK: error: cannot tell who frees the memrefs of an indirect call
  %m = func.call_indirect %f() : () -> memref<4xi32>
  return
}

// -----

func.func @may_free(%f: (memref<4xi32>) -> ()) {
  %m = memref.alloc() : memref<4xi32>
  // CHECK: error: cannot tell who frees the memrefs of an indirect call
  func.call_indirect %f(%m) : (memref<4xi32>) -> ()
  return
}

// -----

// CHECK: func.func private @same(%x: i32) -> i32
func.func private @same(%x: i32) -> i32 {
  return %x : i32
}
func.func @scalars(%t: tensor<i32>) -> i32 {
  %f = func.constant @same : (i32) -> i32
  // CHECK: %x = memref.load
  %x = tensor.extract %t[] : tensor<i32>
  // CHECK: func.call_indirect %f(%x)
  %y = func.call_indirect %f(%x) : (i32) -> i32
  return %y : i32
}
