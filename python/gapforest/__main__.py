"""``gapforest`` and ``python -m gapforest``: one program, described in docs/command-line.md."""

import sys

from gapforest._cli.program import main

__all__ = ["main"]

if __name__ == "__main__":
    sys.exit(main())
