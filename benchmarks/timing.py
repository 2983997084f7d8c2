"""Timing contenders side by side."""

import time


def interleaved_times(runs, clock, seconds, least_rounds):
    """The times of each run. They take turns."""
    found, end = [[] for _ in runs], time.monotonic() + seconds
    while len(found[0]) < least_rounds or time.monotonic() < end:
        for run, own in zip(runs, found, strict=True):
            start = clock()
            run()
            own.append(clock() - start)
    return found
