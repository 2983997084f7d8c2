// Adds up the rows of a matrix, in the buffer of %zero.
func.func @sum_rows(%matrix: tensor<3x4xf32>, %zero: tensor<4xf32>) -> tensor<4xf32> {
  %rows = arith.constant 3 : index
  %one = arith.constant 1.0 : f32
  %sum = acme.repeat %rows with %zero : tensor<4xf32> -> tensor<4xf32> {
  ^trip(%i: index, %so_far: tensor<4xf32>):
    %row = acme.row %matrix[%i] : tensor<3x4xf32> -> tensor<4xf32>
    %next = acme.axpy %one, %row into %so_far : tensor<4xf32>, tensor<4xf32> -> tensor<4xf32>
    acme.yield %next : tensor<4xf32>
  }
  return %sum : tensor<4xf32>
}

// %b is still needed after it is added to, so each trip yields another buffer.
func.func @fibonacci(%n: index, %first: tensor<4xf32>, %second: tensor<4xf32>) -> tensor<4xf32> {
  %one = arith.constant 1.0 : f32
  %r:2 = acme.repeat %n with %first, %second : tensor<4xf32>, tensor<4xf32> -> tensor<4xf32>, tensor<4xf32> {
  ^trip(%i: index, %a: tensor<4xf32>, %b: tensor<4xf32>):
    %c = acme.axpy %one, %a into %b : tensor<4xf32>, tensor<4xf32> -> tensor<4xf32>
    acme.yield %b, %c : tensor<4xf32>, tensor<4xf32>
  }
  return %r#1 : tensor<4xf32>
}
