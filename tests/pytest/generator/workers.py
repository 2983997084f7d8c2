"""Shares a fuzzer's seeds among processes."""

import gc
from concurrent.futures import ProcessPoolExecutor


def map_seeds(run, seeds, jobs):
    """Yield `run(seed)` for each seed, in order."""
    if jobs == 1:
        _collect_garbage_rarely()
        yield from map(run, seeds)
        return
    with ProcessPoolExecutor(jobs, initializer=_collect_garbage_rarely) as pool:
        yield from pool.map(run, seeds, chunksize=8)


def _collect_garbage_rarely():
    """IR is full of cycles, which Python would scan all the time."""
    gc.set_threshold(50_000)
