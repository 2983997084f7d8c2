"""Questions about IR. `read/` parses and verifies it, and `build/` makes it."""
