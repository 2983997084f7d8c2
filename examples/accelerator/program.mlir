// c = a * b, in tiles of 16 by 16. The sum of each tile stays in the scratchpad.
!matrix = tensor<64x64xf32>
!tile = tensor<16x16xf32>

func.func @matmul(%a: !matrix, %b: !matrix) -> !matrix {
  %c0 = arith.constant 0 : index
  %c16 = arith.constant 16 : index
  %c64 = arith.constant 64 : index
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : !matrix
  %c = scf.for %i = %c0 to %c64 step %c16 iter_args(%rows = %empty) -> !matrix {
    %row = scf.for %j = %c0 to %c64 step %c16 iter_args(%tiles = %rows) -> !matrix {
      %near = bufferization.alloc_tensor() {memory_space = "L1"} : !tile
      %zeros = linalg.fill ins(%zero : f32) outs(%near : !tile) -> !tile
      %sum = scf.for %k = %c0 to %c64 step %c16 iter_args(%so_far = %zeros) -> !tile {
        %x = tensor.extract_slice %a[%i, %k] [16, 16] [1, 1] : !matrix to !tile
        %y = tensor.extract_slice %b[%k, %j] [16, 16] [1, 1] : !matrix to !tile
        %more = npu.matmul %x, %y, %so_far : !tile, !tile, !tile -> !tile
        scf.yield %more : !tile
      }
      %next = tensor.insert_slice %sum into %tiles[%i, %j] [16, 16] [1, 1] : !tile into !matrix
      scf.yield %next : !matrix
    }
    scf.yield %row : !matrix
  }
  return %c : !matrix
}
