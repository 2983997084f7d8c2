"""Lowering the number types and scalar ops that processors lack."""
