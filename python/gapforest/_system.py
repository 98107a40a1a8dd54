"""All that differs by operating system: cores, memory, forks, files and pipes."""

import errno
import io
import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import CDLL, PyDLL, Structure, byref, c_int, c_uint32, c_uint64, sizeof
from functools import cache
from pathlib import Path, PurePosixPath
from typing import IO

import joblib
import sklearn  # noqa: F401  (loads its OpenMP runtime, which `_first_openmp` may need)
from threadpoolctl import ThreadpoolController

from gapforest import _core

# The exit statuses with which POSIX shells report SIGINT and SIGPIPE. Windows has no SIGPIPE.
INTERRUPTED, PIPE_CLOSED = 130, 141

if sys.platform == "win32":
    from ctypes import windll

    class _MemoryStatus(Structure):
        """MEMORYSTATUSEX"""

        _fields_ = (
            ("length", c_uint32),
            ("load", c_uint32),
            ("physical", c_uint64),
            ("rest", c_uint64 * 6),
        )

    def _physical_memory() -> int:
        status = _MemoryStatus(sizeof(_MemoryStatus))
        windll.kernel32.GlobalMemoryStatusEx(byref(status))
        return int(status.physical)

    def address_limit() -> int:
        return sys.maxsize

else:
    import resource

    def _physical_memory() -> int:
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")

    def address_limit() -> int:
        """The bytes that `ulimit -v` allows."""
        limit, _ = resource.getrlimit(resource.RLIMIT_AS)
        return sys.maxsize if limit == resource.RLIM_INFINITY else limit

    # A child does not need this, but Python warns of a fork while other threads exist.
    os.register_at_fork(before=_core.stop_idle_helpers)


def allowed_threads() -> int:
    """What affinity, the container's quota, OpenMP's variables and threadpoolctl allow."""
    allowed = min(len(_BOUND_CORES) or _core.allowed_threads(), _core_quota())
    return allowed if _OPENMP is None else min(allowed, _OPENMP.omp_get_max_threads())


def _first_openmp() -> CDLL | None:
    """The OpenMP runtime in this process that knows of the most cores.

    Wheels each bring their own. Under OMP_PROC_BIND, the first to load binds the thread that loads
    it to one core, and any later one then takes that core for the whole machine.
    """
    found = ThreadpoolController().select(user_api="openmp").lib_controllers
    # PyDLL keeps the GIL, which would take far longer to get back than these calls take.
    runtimes = [PyDLL(each.filepath) for each in found]
    return max(runtimes, key=lambda runtime: runtime.omp_get_num_procs(), default=None)


def _cores_of_places(runtime: CDLL) -> list[int]:
    """The cores that `runtime` may bind threads to; none if it binds no threads."""
    cores: set[int] = set()
    for place in range(runtime.omp_get_num_places() if runtime.omp_get_proc_bind() else 0):
        numbers = (c_int * runtime.omp_get_place_num_procs(place))()
        runtime.omp_get_place_proc_ids(place, numbers)
        cores.update(numbers)
    return sorted(cores)


_MAY_BE_BOUND = sys.platform == "linux" and any(
    name in os.environ for name in ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY")
)
# On Windows the runtime is linked into the core, where threadpoolctl does not find it.
_HAS_OPENMP_LIBRARY = _core.HAS_OPENMP and sys.platform != "win32"
# Stands in where the core's own runtime may be misled, or where it has none for threadpoolctl.
_OPENMP = _first_openmp() if _MAY_BE_BOUND or not _HAS_OPENMP_LIBRARY else None
_BOUND_CORES = _cores_of_places(_OPENMP) if _MAY_BE_BOUND and _OPENMP else []
_core.set_helper_cores(_BOUND_CORES)


# The quotas are read from files, which is too slow to repeat for every prediction.
@cache
def _core_quota() -> int:
    if sys.platform == "linux" and _BOUND_CORES:
        # joblib also counts the calling thread's cores.
        own = os.sched_getaffinity(0)
        os.sched_setaffinity(0, _BOUND_CORES)
        try:
            return int(joblib.cpu_count())
        finally:
            os.sched_setaffinity(0, own)
    return int(joblib.cpu_count())


@cache
def memory_quota(root: Path = Path("/")) -> int:
    """The bytes of the machine's memory, or of its container's if those are fewer."""
    limits = (text for file in _memory_limit_files(root) for text in _lines(file))
    return min([_physical_memory(), *(int(text) for text in limits if text.isdigit())])


def _memory_limit_files(root: Path) -> Iterator[Path]:
    """Of this process's control group and those above it, in versions 1 and 2 of cgroups."""
    for line in _lines(root / "proc/self/cgroup"):
        _, controllers, path = line.split(":", 2)
        if not controllers:
            mount, name = root / "sys/fs/cgroup", "memory.max"
        elif "memory" in controllers.split(","):
            mount, name = root / "sys/fs/cgroup/memory", "memory.limit_in_bytes"
        else:
            continue
        # A container may see its own group at the mount point, whatever the path says.
        group = PurePosixPath(path.lstrip("/"))
        yield from (mount / folder / name for folder in (group, *group.parents))


def _lines(file: Path) -> list[str]:
    try:
        return os.fsdecode(file.read_bytes()).splitlines()
    except OSError:
        return []


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A new file that takes the place of `path` once it is complete and on disk."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise ValueError(f"Cannot save to {str(target)!r}: it is not a regular file.")
    draft = target.with_name(f".gapforest-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            # On Windows the mode is only a read-only flag, which would keep a failed draft there.
            if target.exists() and sys.platform != "win32":
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        # Only now, as Windows renames no open file.
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def prepare_stdout() -> None:
    """Make standard output write the same bytes on every system and in every locale."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")


def is_closed_pipe(error: BaseException) -> bool:
    """Whether a write failed because its reader, such as `head`, has had enough."""
    if sys.platform == "win32" and isinstance(error, OSError) and error.filename is None:
        return error.errno in (errno.EPIPE, errno.EINVAL)
    return isinstance(error, BrokenPipeError)


def abandon_stdout() -> None:
    """After a closed pipe, about which Python would complain again at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
