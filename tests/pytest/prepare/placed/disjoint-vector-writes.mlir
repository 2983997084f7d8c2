func.func @main() {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %one = arith.constant 1 : i32
  %sevens = arith.constant dense<7> : vector<2xi32>
  %fives = arith.constant dense<5> : vector<4xi32>
  %tile = tensor.splat %one : tensor<8xi32>
  %head = tensor.extract_slice %tile[0] [4] [1] : tensor<8xi32> to tensor<4xi32>
  %h = vector.transfer_write %sevens, %head[%c0] {in_bounds = [true]} : vector<2xi32>, tensor<4xi32>
  %t = vector.transfer_write %fives, %tile[%c4] {in_bounds = [true]} : vector<4xi32>, tensor<8xi32>
  %r = tensor.insert_slice %h into %t[0] [4] [1] : tensor<4xi32> into tensor<8xi32>
  %lo = arith.constant 0 : index
  %by = arith.constant 1 : index
  %hi1_0 = arith.constant 8 : index
  scf.for %p0 = %lo to %hi1_0 step %by {
    %item = tensor.extract %r[%p0] : tensor<8xi32>
    vector.print %item : i32
  }
  return
}
