"""Parsing and verifying IR."""
