"""
Making what is known of open sizes plain in the IR, for fusion, tiling and planning.
"""
