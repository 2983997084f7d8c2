"""
The second stage decides for each write whether it is in place or gets a copy.

Start at `planner.py`. Nothing here changes IR, except `annotations.py`.
"""
