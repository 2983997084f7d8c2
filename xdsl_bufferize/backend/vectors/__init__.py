"""
Two lowerings of vectors: to loops over lanes, and to rows that stay in registers.

A *lane* is one element of a vector, and a *row* is a vector of one dimension. The files
named for lanes keep each vector in a stack slot, and serve every target. The files
named for rows build on them for LLVM, and fall back on them for rare ops.
"""
