"""Defines what an op declares to the bufferizer."""
