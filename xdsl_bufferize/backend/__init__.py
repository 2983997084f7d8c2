"""From bufferized IR to machine code: one lowering to scalar loops, then each target."""
