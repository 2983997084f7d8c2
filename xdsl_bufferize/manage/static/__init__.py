"""Memory for targets with no heap: every buffer is a part of an argument."""
