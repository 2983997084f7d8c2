"""The LLVM target. Only `native.py` needs llvmlite."""
