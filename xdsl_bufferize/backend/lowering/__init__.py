"""From memrefs, linalg and vectors to scalar loops, for every target."""
