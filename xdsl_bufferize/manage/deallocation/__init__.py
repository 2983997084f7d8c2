"""Freeing each heap buffer once."""
