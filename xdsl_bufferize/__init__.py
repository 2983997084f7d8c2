"""Bufferization for xDSL."""
