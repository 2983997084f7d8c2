"""Carrying out a plan: tensors become memrefs."""
