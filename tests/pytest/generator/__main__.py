"""The work is in `runs.py`, since a worker cannot import a package's `__main__`."""

import sys

from .runs import main

sys.exit(main())
