"""Shapes, layouts, element sizes and slices. Nothing here knows an op."""
