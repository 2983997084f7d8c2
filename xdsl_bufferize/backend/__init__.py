"""From bufferized IR to machine code: one lowering to scalar loops, then each target."""


class MissingExtraError(ImportError):
    """A target's optional dependency is not installed."""
