"""Lowering the front ends' own ops, such as sort and attention, to loops."""
