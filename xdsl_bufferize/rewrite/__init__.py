"""The third stage carries out a plan, and turns tensors into memrefs."""
