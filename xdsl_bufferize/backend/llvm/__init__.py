"""The LLVM target. Only `native.py` and `engine.py` need llvmlite."""
