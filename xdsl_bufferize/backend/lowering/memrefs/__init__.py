"""Lowering memrefs and their views to addresses."""
