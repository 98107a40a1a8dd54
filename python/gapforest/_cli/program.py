"""Runs a command, and turns any fault of its input into one line."""

import sys
from argparse import Namespace
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec

from gapforest import _system
from gapforest._cli.arguments import UsageError, parse
from gapforest._cli.rewording import in_command_terms
from gapforest._cli.terminal import printable
from gapforest._report.warning_log import holding_warnings

_EXTRA_PACKAGES = ("duckdb", "jinja2", "openTSNE", "pyarrow", "python_calamine")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    _system.prepare_stdout()
    try:
        _run(parse(sys.argv[1:] if arguments is None else arguments))
    except KeyboardInterrupt:
        return _system.INTERRUPTED
    except (UsageError, ValueError, TypeError, MemoryError, OSError) as error:
        if _system.is_closed_pipe(error):
            _system.abandon_stdout()
            return _system.PIPE_CLOSED
        _say(in_command_terms(_cause(error)))
        return 1
    return 0


def _run(options: Namespace) -> None:
    command = options.command
    if command and not all(map(find_spec, _EXTRA_PACKAGES)):
        raise UsageError(f'The command {command} needs more packages: pip install "gapforest[cli]"')
    module = import_module(f"gapforest._cli.{command or 'demo'}")
    # Held back until the end, where they are seen, and so that a failure prints one line only.
    with holding_warnings(in_command_terms) as log:
        module.run(options, log)
    sys.stdout.flush()
    for message in log.so_far():
        _say(f"warning: {message}")


def _cause(error: BaseException) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error).partition("\n")[0].rstrip(":") or type(error).__name__


def _say(message: str) -> None:
    print(f"gapforest: {printable(message)}", file=sys.stderr)
