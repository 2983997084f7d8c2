"""
What every lowering and target builds on: the scalar builder, the runtime and symbols.
"""
