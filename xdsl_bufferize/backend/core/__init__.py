"""The builders, the runtime's names and the helpers that every lowering shares."""
