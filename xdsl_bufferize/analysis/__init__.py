"""Deciding which buffer each tensor lives in. Nothing here changes the IR."""
