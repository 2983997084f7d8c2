"""
Memory planning makes few allocations serve many buffers.

`lifetimes` finds when each buffer is live, `placement` decides which buffers share an
allocation, `packing` chooses their offsets, and `arenas` changes the IR.
"""
