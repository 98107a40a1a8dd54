"""Keeps wide instructions out of the code that every processor runs.

    python .ci/check_symbols.py BUILD_DIRECTORY

The linker keeps one copy of each inline function. If an AVX-512 kernel emits std::min, the whole
program may get that copy. So a kernel's object may export only symbols that name its instruction
set, and may run nothing when it is loaded. Check an unoptimised build, which inlines least.
"""

import re
import subprocess
import sys
from pathlib import Path


def shared_symbols(path, isa):
    listing = subprocess.check_output(["nm", "--defined-only", "--demangle", path], text=True)
    for line in listing.splitlines():
        _, kind, name = line.split(maxsplit=2)
        is_exported_code = kind in "TW"
        # Clang's helper only calls two functions of the runtime library.
        is_harmless = re.search(rf"::{isa}\b", name) or name == "__clang_call_terminate"
        if (is_exported_code and not is_harmless) or name.startswith("_GLOBAL__sub_I"):
            yield f"{path}: {name}"


faults = []
for isa in ("avx2", "avx512"):
    objects = sorted(Path(sys.argv[1]).glob(f"**/*kernels_{isa}.dir/**/*.o"))
    if not objects:
        faults.append(f"{sys.argv[1]} has no objects for {isa}")
    faults += [fault for path in objects for fault in shared_symbols(path, isa)]
sys.exit("\n".join(faults) or 0)
