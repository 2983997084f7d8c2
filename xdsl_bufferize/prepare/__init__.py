"""Tensors to tensors: rewrites that leave the plan fewer copies to make."""
