"""
Chooses where each op puts its result.

    %t = linalg.exp ins(%x) outs(tensor.empty())
    %r = tensor.insert_slice %t into %big[0][8][1]

With a slice of `%big` as the destination of `exp`, there is no temporary and no copy.
"""
