"""Decides how many threads a call may use."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from numbers import Integral
from pathlib import Path, PurePosixPath

from xdsl_bufferize.utils.options import OptionError

_MAX_THREADS = 256


def cpu_quotas(root: Path = Path("/")) -> Iterator[int]:
    """Yield the cores, rounded up, that each control group of this process allows."""
    memberships: list[str] = []
    with suppress(OSError):
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    for line in memberships:
        _, controllers, path = line.split(":", 2)
        if not controllers:
            mount, files = "sys/fs/cgroup", ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, files = (
                "sys/fs/cgroup/cpu",
                ["cpu.cfs_quota_us", "cpu.cfs_period_us"],
            )
        else:
            continue
        group = PurePosixPath(path.lstrip("/"))
        for folder in (root / mount / each for each in (group, *group.parents)):
            # A group without a quota has no such file, or says "max" or -1.
            with suppress(OSError, ValueError):
                text = " ".join((folder / name).read_text() for name in files)
                quota, period = map(int, text.split())
                if quota > 0:
                    yield math.ceil(quota / period)


def _usable_cores() -> int:
    """Count the cores that this process may use, within its affinity and its quotas."""
    if sys.platform != "linux":
        return os.cpu_count() or 1
    return min([len(os.sched_getaffinity(0)), *cpu_quotas()])


def thread_count(wanted: object) -> int:
    """
    Check the option `threads`, and return the number to use. None stands for
    `OMP_NUM_THREADS`, or else for all usable cores.
    """
    if wanted is None:
        first = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
        is_set = first.isdecimal() and int(first) > 0
        wanted = int(first) if is_set else _usable_cores()
    if not isinstance(wanted, Integral) or wanted < 1:
        raise OptionError(f"error: threads must be a positive integer, not {wanted!r}")
    return min(int(wanted), _MAX_THREADS)
