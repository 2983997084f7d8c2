"""
Gives a loop spare buffers that change places on each iteration.

    scf.for ... iter_args(%x = %init) {
      %y = stencil ins(%x) outs(tensor.empty())
      scf.yield %y

allocates in each iteration. Rotated, it allocates once, before the loop:

    scf.for ... iter_args(%x = %init, %spare = tensor.empty()) {
      %y = stencil ins(%x) outs(%spare)
      scf.yield %y, %x
"""
