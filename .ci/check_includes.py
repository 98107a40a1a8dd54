"""Checks the layers of the C++ core: which folder includes which, and who talks to the machine."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
CORE_FOLDERS = re.search(r"set\(core_folders ([^)]*)\)", (ROOT / "CMakeLists.txt").read_text())[1]
FOLDERS = [*CORE_FOLDERS.split(), "bindings"]
# What a pattern finds, the pattern, and the only paths that may contain it.
CONFINED = [
    ("an intrinsic", r"\b(_mm\d*_|__m(128|256|512|mask)|__AVX|__SSE|__ARM_NEON)", ("simd/",)),
    ("a vector type", r"\bvector_size\(", ("simd/",)),
    (
        "a system header",
        r"#include <(sys/\w+|unistd|pthread|sched|windows)\.h>",
        ("base/system.cpp",),
    ),
    ("a raw prefetch", r"\b__builtin_prefetch\(", ("base/prefetch.hpp",)),
    ("OpenMP", r"#include <omp\.h>|#pragma omp", ("base/threads.cpp",)),
    ("getenv", r"\bgetenv\(", ("base/threads.cpp",)),
    ("Python", r"#include <(pybind11/|Python\.h)", ("bindings/",)),
]


def faults_of(name, line):
    folder = name.partition("/")[0]
    included = re.match(r'#include "([^/"]*)', line)
    if included and included[1] not in FOLDERS[: FOLDERS.index(folder) + 1]:
        yield f"{folder}/ may not include {included[1]}; the order is {' '.join(FOLDERS)}"
    for what, pattern, homes in CONFINED:
        if re.search(pattern, line) and not name.startswith(homes):
            yield f"{what} belongs in {' or '.join(homes)}"


faults = []
for path in sorted((ROOT / "cpp").rglob("*.[ch]pp")):
    name = path.relative_to(ROOT / "cpp").as_posix()
    for number, line in enumerate(path.read_text().splitlines(), 1):
        faults += [f"cpp/{name}:{number}: {fault}" for fault in faults_of(name, line)]
sys.exit("\n".join(faults) or 0)
