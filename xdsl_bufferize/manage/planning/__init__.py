"""Making few allocations serve many buffers."""
