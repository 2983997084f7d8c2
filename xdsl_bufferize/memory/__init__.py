"""Analyses of buffers' lives: aliases, ownership, live ranges and packing."""
