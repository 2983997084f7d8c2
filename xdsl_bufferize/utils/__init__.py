"""Helpers that know no dialect."""
