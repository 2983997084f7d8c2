"""
The back ends, which take bufferized IR to machine code.

`lowering/` and `vectors/` turn memrefs into scalar loops over flat addresses. `llvm/`
and `riscv/` turn those loops into a target's instructions, and `jit/` runs the result
in this process. `docs/design.md` follows one matmul along this way.
"""


class MissingExtraError(ImportError):
    """A target's optional dependency is not installed."""
