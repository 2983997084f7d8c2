func.func @main() {
  %c0 = arith.constant 0 : index
  %z = arith.constant 0 : i32
  %x = arith.constant dense<[[1, 2, 3, 4], [5, 6, 7, 8]]> : tensor<2x4xi32>
  %e = tensor.empty() : tensor<2x4xi32>
  %r = scf.forall (%i) in (2) shared_outs(%o = %e) -> tensor<2x4xi32> {
    %v = vector.transfer_read %x[%i, %c0], %z {in_bounds = [true]} : tensor<2x4xi32>, vector<4xi32>
    %w = arith.addi %v, %v : vector<4xi32>
    %stage = bufferization.alloc_tensor() : tensor<4xi32>
    %row = vector.transfer_write %w, %stage[%c0] {in_bounds = [true]} : vector<4xi32>, tensor<4xi32>
    %tile = tensor.extract_slice %o[%i, 0] [1, 4] [1, 1] : tensor<2x4xi32> to tensor<1x4xi32>
    %full = tensor.insert_slice %row into %tile[0, 0] [1, 4] [1, 1] : tensor<4xi32> into tensor<1x4xi32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %full into %o[%i, 0] [1, 4] [1, 1] : tensor<1x4xi32> into tensor<2x4xi32>
    }
  }
  %lo = arith.constant 0 : index
  %by = arith.constant 1 : index
  %hi1_0 = arith.constant 2 : index
  %hi1_1 = arith.constant 4 : index
  scf.for %p0 = %lo to %hi1_0 step %by {
    scf.for %p1 = %lo to %hi1_1 step %by {
      %item = tensor.extract %r[%p0, %p1] : tensor<2x4xi32>
      vector.print %item : i32
    }
  }
  return
}
