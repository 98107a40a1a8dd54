"""Time and memory of a call, in seconds and megabytes.

Memory is read from Linux's /proc, so that it covers every allocator and another process too.
"""

import ctypes
import gc
from collections.abc import Callable
from pathlib import Path
from statistics import median
from time import perf_counter, process_time, thread_time

from bench.harness.peers import Peer

Figures = dict[str, float]

# A call quicker than this is repeated to fill it, and the median is taken.
SHORTEST_TIMING = 0.25


def resident(pid: int, field: str) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) * 1024 / 1e6


def seconds(call: Callable[[], object]) -> float:
    start = perf_counter()
    call()
    return perf_counter() - start


def measure(name: str, peer: Peer, call: Callable[[], object], repeat: bool = True) -> Figures:
    """The time of `call`, and the peak of the resident memory that its first run adds.

    CPU times are means, of this process and of the calling thread.
    """
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # or memory freed earlier would be reused unseen
    Path(f"/proc/{peer.pid}/clear_refs").write_text("5")  # resets the peak
    before = resident(peer.pid, "VmRSS")
    cpu, caller_cpu = process_time(), thread_time()
    deadline = perf_counter() + SHORTEST_TIMING
    times = [seconds(call)]
    added = resident(peer.pid, "VmHWM") - before
    while repeat and perf_counter() < deadline:
        times.append(seconds(call))
    return {
        name: median(times),
        f"{name} memory": added,
        f"{name} cpu": (process_time() - cpu) / len(times),
        f"{name} caller cpu": (thread_time() - caller_cpu) / len(times),
    }
