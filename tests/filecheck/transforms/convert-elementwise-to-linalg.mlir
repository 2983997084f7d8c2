// RUN: xdsl-opt -p convert-elementwise-to-linalg %s | filecheck %s

// CHECK-LABEL: @compare
// CHECK:       %[[N:\w+]] = tensor.dim %a
// CHECK:       %[[E:\w+]] = tensor.empty(%[[N]]) : tensor<?xi1>
// CHECK:       linalg.generic {{.*}} ins(%a, %b : {{.*}}) outs(%[[E]] : tensor<?xi1>)
// CHECK:       arith.cmpf olt, %{{\w+}}, %{{\w+}} : f32
func.func @compare(%a: tensor<?xf32>, %b: tensor<?xf32>) -> tensor<?xi1> {
  %r = arith.cmpf olt, %a, %b : tensor<?xf32>
  return %r : tensor<?xi1>
}

// CHECK-LABEL: @whole
// CHECK-NEXT:  arith.select %c, %a, %b : tensor<4xf32>
func.func @whole(%c: i1, %a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xf32> {
  %r = arith.select %c, %a, %b : tensor<4xf32>
  return %r : tensor<4xf32>
}
