"""Choosing where each op puts its result."""
