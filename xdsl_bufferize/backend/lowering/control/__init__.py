"""Lowering structured ops and control flow to loops, and loops to branches."""
