"""
Deallocation frees each heap buffer exactly once.

`ownership` finds who holds each buffer and where it dies, `plan` finds which of that is
known at compile time, and `freeing` inserts the frees.
"""
