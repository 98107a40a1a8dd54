"""Keeps one compile command for most kernels, which would else be linted for each instruction set.

    python .ci/tidy_commands.py BUILD_DIRECTORY

Their text is the same for all, as check_includes.py confines what differs to simd/. One kernel
keeps every command, so that each back end there is linted too.
"""

import json
import sys
from pathlib import Path

FOR_EVERY_BACK_END = "cpp/train/kernels.cpp"

database = Path(sys.argv[1], "compile_commands.json")
commands = json.loads(database.read_text())
# Of the commands for one file, this keeps the last, which is for the widest vectors.
last = {command["file"]: command for command in commands}
others = [each for each in commands if each["file"].endswith(FOR_EVERY_BACK_END)][:-1]
if not any(file.endswith(FOR_EVERY_BACK_END) for file in last):
    sys.exit(f"{FOR_EVERY_BACK_END} is not compiled")
database.write_text(json.dumps([*last.values(), *others]))
