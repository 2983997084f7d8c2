"""Static memory serves targets with no heap: each buffer is a part of an argument."""
