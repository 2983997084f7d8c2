"""Two lowerings of vectors: to loops over lanes, and to rows that stay in registers."""
