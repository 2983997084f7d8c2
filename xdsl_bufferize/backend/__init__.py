"""From bufferized IR to machine code: a lowering to scalar loops, then a target."""


class MissingExtraError(ImportError):
    """A target's optional dependency is not installed."""
