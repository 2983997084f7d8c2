"""Patches to xDSL's own classes."""
