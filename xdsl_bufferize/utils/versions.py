"""
States which versions of xDSL we work with. This file must load beside any of them.
"""

import re
from importlib.metadata import version

OLDEST, NEWEST = (0, 73), (0, 75)

_INSTALLED = version("xdsl")
XDSL = tuple(map(int, re.findall(r"\d+", _INSTALLED)[:2]))

UNSUPPORTED = (
    None
    if OLDEST <= XDSL <= NEWEST
    else f"xdsl-bufferize needs xDSL 0.{OLDEST[1]} to 0.{NEWEST[1]}, and this is "
    f"{_INSTALLED}; install it in a venv of its own, and run its xdsl-bufferize-opt "
    "in place of mlir-opt"
)
"""This says why we cannot work with the installed xDSL, and is None if we can."""
