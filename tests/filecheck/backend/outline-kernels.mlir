// RUN: xdsl-opt %s -p 'outline-kernels' | filecheck %s

// CHECK:     func.call @[[FILL:\w+]](
// CHECK:     func.call @[[FILL]]({{.*}}) {parallel}
// CHECK:     linalg.fill {{.*}} outs(%small
// CHECK:     func.func private @[[FILL]](
// CHECK:     } {independent_iterations}
// CHECK-NOT: func.func
func.func @clear(%x: f32, %a: memref<8x512xf32>, %b: memref<900000xf32>, %small: memref<4xf32>) {
  linalg.fill ins(%x : f32) outs(%a : memref<8x512xf32>)
  linalg.fill ins(%x : f32) outs(%b : memref<900000xf32>)
  linalg.fill ins(%x : f32) outs(%small : memref<4xf32>)
  return
}
