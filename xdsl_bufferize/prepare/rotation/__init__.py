"""Giving a loop spare buffers that change places on each iteration."""
