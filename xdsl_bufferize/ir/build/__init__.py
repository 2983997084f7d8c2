"""Inserting ops, and editing loops."""
