"""
Lowering the peak of a tensor program, by tiling groups of ops into loops and by
computing tensors again. Start at `lowering_peaks.py`.
"""
