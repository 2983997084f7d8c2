// RUN: xdsl-opt %s | xdsl-opt | filecheck %s
// As LLVM 24 prints it. MLIR 22 refuses this file.

func.func @f(%arg0: memref<8xf32>, %arg1: index, %arg2: f32, %arg3: vector<4xf32>, %arg4: vector<4xi1>, %arg5: tensor<4xf32>, %arg6: i32, %arg7: vector<4xi32>, %arg8: vector<4x4xf32>, %arg9: i1) {
  // CHECK: memref.alloc() {alignment = 64 : i64} :
  %alloc = memref.alloc() alignment = 64 : memref<4xf32>
  %alloca = memref.alloca() alignment = 64 : memref<4xf32>
  %0 = memref.realloc %alloc alignment = 64 : memref<4xf32> to memref<8xf32>
  // CHECK: {alignment = 4 : i64, nontemporal = true} : memref<8xf32>
  %1 = memref.load %arg0[%arg1] alignment(4) nontemporal(true) : memref<8xf32>
  memref.store %1, %arg0[%arg1] alignment(4) nontemporal(true) : memref<8xf32>
  %2 = vector.load %arg0[%arg1] alignment = 4 nontemporal = true : memref<8xf32>, vector<4xf32>
  vector.store %2, %arg0[%arg1] alignment = 4 nontemporal = true : memref<8xf32>, vector<4xf32>
  %3 = vector.maskedload %arg0[%arg1], %arg4, %arg3 alignment = 4 : memref<8xf32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  vector.maskedstore %arg0[%arg1], %arg4, %arg3 alignment = 4 : memref<8xf32>, vector<4xi1>, vector<4xf32>
  vector.scatter %arg0[%arg1] [%arg7], %arg4, %arg3 alignment = 8 : memref<8xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32>
  // CHECK: {offsets = [1 : i64], sizes = [2 : i64], strides = [1 : i64]}
  %4 = vector.extract_strided_slice %arg3 offsets = [1], sizes = [2], strides = [1] : vector<4xf32> to vector<2xf32>
  %5 = vector.outerproduct %arg3, %arg3, %arg8 {kind = #vector.kind<maxnumf>} : vector<4xf32>, vector<4xf32>
  %6 = vector.reduction <add>, %arg3 fastmath<fast> : vector<4xf32> into f32
  // CHECK: {memory_space = 1 : i64}
  %7 = bufferization.alloc_tensor() <{memory_space = 1 : i64}> : tensor<4xf32>
  %8 = arith.cmpf olt, %arg2, %arg2 fastmath<fast> : f32
  %9 = scf.execute_region -> f32 no_inline {
    scf.yield %arg2 : f32
  }
  return
}

func.func @h(%arg0: f32, %arg1: i32, %arg2: index, %arg3: memref<f32>, %arg4: vector<4x4xf32>, %arg5: vector<4xf32>) {
  // CHECK: arith.extui %arg1 nneg :
  %0 = arith.extui %arg1 nneg : i32 to i64
  %1 = arith.uitofp %arg1 nneg : i32 to f32
  %2 = arith.index_castui %arg1 nneg : i32 to index
  // CHECK: {invariant = true}
  %3 = memref.load %arg3[] invariant(true) : memref<f32>
  %4 = vector.multi_reduction <add>, %arg4, %arg5 fastmath<fast> [0] : vector<4x4xf32> to vector<4xf32>
  return
}
func.func @g(%arg0: f16, %arg1: i32) {
  // CHECK: arith.convertf %arg0 downward fastmath<fast> : f16 to bf16
  %0 = arith.convertf %arg0 downward fastmath<fast> : f16 to bf16
  %1 = arith.flush_denormals %arg0 : f16
  %2 = arith.maximumnumf %arg0, %arg0 : f16
  %diff, %borrow = arith.subui_extended %arg1, %arg1 : i32, i1
  return
}
