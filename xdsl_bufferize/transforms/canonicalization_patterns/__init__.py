"""Patterns that stock `canonicalize` runs; `compat` attaches them to their ops."""
