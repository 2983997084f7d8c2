// RUN: xdsl-opt -p fuse-tensor-ops %s | filecheck %s

// CHECK-LABEL: @jumps
// CHECK-NOT:   tensor.pad
// CHECK:       linalg.generic {{.*}} ins(%x : tensor<8xf32>) outs(%e : tensor<8xf32>)
// CHECK:       scf.if
// CHECK:       scf.yield %border
// CHECK:       arith.subf
// CHECK-NEXT:  math.absf
func.func @jumps(%x: tensor<8xf32>, %border: f32, %e: tensor<8xf32>) -> tensor<8xf32> {
  %p = tensor.pad %x low[1] high[0] {
  ^bb0(%i: index):
    tensor.yield %border : f32
  } : tensor<8xf32> to tensor<9xf32>
  %s = tensor.extract_slice %p[0] [8] [1] : tensor<9xf32> to tensor<8xf32>
  %d = linalg.sub ins(%x, %s : tensor<8xf32>, tensor<8xf32>) outs(%e : tensor<8xf32>) -> tensor<8xf32>
  %r = linalg.abs ins(%d : tensor<8xf32>) outs(%e : tensor<8xf32>) -> tensor<8xf32>
  return %r : tensor<8xf32>
}
