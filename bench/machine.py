"""The circumstances of a measurement: the hardware, what else it was doing, and the revision."""

import contextlib
import mmap
import os
import platform
import re
import subprocess
import time
from pathlib import Path

from bench import paths

VECTOR_EXTENSIONS = {"avx512f": "AVX-512", "avx2": "AVX2", "asimd": "NEON"}  # Widest first.


def describe_machine() -> str:
    cpu_info = Path("/proc/cpuinfo").read_text()
    model = re.search(r"model name\s*: (.*)", cpu_info)
    flags = set(cpu_info.split())
    vectors = [name for flag, name in VECTOR_EXTENSIONS.items() if flag in flags][:1]
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return ", ".join(
        [
            model[1] if model else platform.machine(),
            f"{len(os.sched_getaffinity(0))} {'virtual ' if 'hypervisor' in flags else ''}cores",
            *vectors,
            f"{memory_gib:.0f} GiB",
            platform.freedesktop_os_release()["PRETTY_NAME"],
        ]
    )


class OtherLoad:
    """Measures how many of our cores other processes kept busy since it was made."""

    def __init__(self) -> None:
        self.start, self.others_at_start = time.monotonic(), self.others_seconds()

    def cores(self) -> float:
        return max(0, self.others_seconds() - self.others_at_start) / (time.monotonic() - self.start)

    @staticmethod
    def others_seconds() -> float:
        our_cores = {f"cpu{core}" for core in os.sched_getaffinity(0)}
        lines = [line.split() for line in Path("/proc/stat").read_text().splitlines()]
        user, nice, system, stolen = 1, 2, 3, 8
        ticks = sum(
            int(line[i]) for line in lines if line[0] in our_cores for i in (user, nice, system, stolen)
        )
        ours_and_children = sum(os.times()[:4])
        return (ticks - ticks_of_running_children()) / os.sysconf("SC_CLK_TCK") - ours_and_children


def ticks_of_running_children() -> int:
    """os.times() counts only those that have ended."""
    parent, times, ticks = 1, slice(11, 15), 0
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):  # It has ended meanwhile.
            fields = stat.read_bytes().rpartition(b")")[2].split()
            ticks += sum(map(int, fields[times])) if int(fields[parent]) == os.getpid() else 0
    return ticks


def reclaim_memory(size: int) -> None:
    """Touches this many bytes and frees them.

    A virtual machine may hand idle pages back to its host, and the next program to touch them then waits
    up to 70 times as long. Whichever contender ran after a pause would pay for that.
    """
    with mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE) as block:
        with contextlib.suppress(OSError):  # Not every kernel has huge pages.
            block.madvise(mmap.MADV_HUGEPAGE)
        block[:: mmap.PAGESIZE] = bytes(len(range(0, size, mmap.PAGESIZE)))


def current_commit() -> str:
    """Empty outside a git checkout."""
    if not (paths.ROOT / ".git").exists():
        return ""
    command = ["git", "describe", "--always", "--dirty"]
    return subprocess.run(command, cwd=paths.ROOT, capture_output=True, text=True).stdout.strip()
