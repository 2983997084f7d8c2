"""
Fusion computes the elements of a tensor where they are read, and never stores them.

`recipes` describes how an op computes an element. `planning` decides what is fused into
what, and records each result as a tree in `fused_ops`. `emitting` turns those trees
into `linalg.generic` ops. `speed` refuses fusions that would be slower.
"""
