"""The commands' options and help. Needs no extra package, so that --help always works."""

import argparse
import ast
import codecs
import difflib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from gapforest import __version__

KINDS = ("number", "time", "category")
DEFAULT_TOP = 20

_OVERVIEW = """\
examples:
  gapforest fit customers.csv --target plan --model plan.gapforest --report plan.html
  gapforest predict plan.gapforest new.csv --output predictions.csv
  gapforest audit customers.csv --target plan

`gapforest COMMAND --help` tells more.

With no command, gapforest trains 200 trees on the arrays X and y of FILE.npz, or on
scikit-learn's digits. It tests them on X_test and y_test if the file has those, and
lists the rows of each class that fit it least."""

_FIT = """\
Train a random forest to predict one column of a table from the others.

Numbers, dates, text and missing values need no preparation, and no rows are held back:
each row is judged by the trees that did not see it ("out of bag", OOB).

examples:
  gapforest fit customers.csv --target plan --model plan.gapforest --report plan.html
  gapforest fit visits.parquet --target cost --groups patient --drop visit_id
  gapforest fit trial.csv --target days --event died --model trial.gapforest
  gapforest fit preise.csv --target Preis --encoding cp1252"""

_PREDICT = """\
Predict every row of a table, in order, with a saved model.

Columns are matched by name and read as they were in the fit; others are ignored.
The table goes through in batches, so it may be larger than memory.

examples:
  gapforest predict plan.gapforest new.csv --keep customer_id --output predictions.csv
  gapforest predict cost.gapforest new.parquet --coverage 0.9
  gapforest predict trial.gapforest new.csv --at 365 --at 730"""

_AUDIT = """\
List the rows of a table that are most likely to be wrong, worst first.

With --target, a row scores high if its target is at odds with the rows most like it.
Without, it scores high if it is unlike all other rows. Row 0 is the first below the header.

examples:
  gapforest audit customers.csv --target plan --report audit.html
  gapforest audit sensors.parquet --top 100 --output odd.csv"""


class UsageError(Exception):
    """The command cannot be run as it was typed."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see {self.prog} --help")


def parse(words: Sequence[str]) -> argparse.Namespace:
    """The options, with `command` None for ``gapforest [FILE.npz]``."""
    parser = _Parser(
        prog="gapforest",
        usage="gapforest COMMAND ...\n       gapforest [FILE.npz]",
        description="Random forests for tables, and what they know about your data.",
        epilog=_OVERVIEW,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"gapforest {__version__}")
    parser.set_defaults(command=None, file=None, parser=parser)
    # argparse cannot offer a command or a file in one place, so the first word decides.
    first = next((word for word in words if not word.startswith("-")), None)
    if first is None or first in _COMMANDS:
        _add_commands(parser)
    elif Path(first).suffix or Path(first).is_file():
        parser.add_argument("file", metavar="FILE.npz")
    else:
        nearest = difflib.get_close_matches(first, _COMMANDS, n=1)
        hint = f"Did you mean {nearest[0]}?" if nearest else f"It has {', '.join(_COMMANDS)}."
        raise UsageError(f"There is no command {first!r}. {hint}")
    options, unknown = parser.parse_known_args(words)
    if unknown:
        # By the command's own parser, so that the message points to that command's help.
        options.parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    return options


def _add_commands(program: argparse.ArgumentParser) -> None:
    commands = program.add_subparsers(
        title="commands", dest="command", metavar="COMMAND", prog=program.prog
    )
    for name, command in _COMMANDS.items():
        parser = commands.add_parser(
            name,
            help=command.summary,
            usage=f"%(prog)s {command.usage} [options]",
            description=command.description,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        parser.set_defaults(parser=parser)
        command.add_own_options(parser)
        add = parser.add_argument
        add(
            "table",
            metavar="TABLE",
            help="CSV, TSV, Parquet, a workbook or .npz; - is standard input",
        )
        add("--jobs", type=_positive, metavar="N", help="threads to use (default: all)")
        add("--json", action="store_true", help="print the results as one JSON object")
        _add_reading(parser)


def _add_fit(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--target", required=True, metavar="COLUMN", help="the column to predict")
    add("--model", metavar="FILE", help="save the model, for `gapforest predict` or gapforest.load")
    _add_training(parser)


def _add_predict(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a file from `gapforest fit --model`, or from save()")
    add("--output", metavar="FILE", help="a .csv, .tsv or .parquet file (default: print CSV)")
    add(
        "--coverage",
        type=_share,
        metavar="SHARE",
        help="add an interval, or a set of classes, that holds the truth this often, such as 0.9",
    )
    add("--calibrated", action="store_true", help="calibrate the probabilities of a classifier")
    _add_list(
        add, "--at", "TIME", "add the chance of no event by then, after a fit with --event", _time
    )
    _add_list(add, "--keep", "COLUMN", "copy this column, such as an identifier, to the output")


def _add_audit(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--target", metavar="COLUMN", help="the column of labels or values to check")
    add("--output", metavar="FILE", help="a .csv, .tsv or .parquet file; - prints CSV alone")
    add(
        "--top",
        type=_positive,
        metavar="N",
        help=f"rows to list (default: {DEFAULT_TOP} on the screen, and all in --output)",
    )
    _add_training(parser)


def _add_training(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--report", metavar="FILE.html", help="write a page of what was found")
    add = parser.add_argument_group("the forest").add_argument
    add(
        "--task",
        choices=("classify", "regress"),
        help="default: classify text, and whole numbers of few distinct values",
    )
    add(
        "--event",
        metavar="COLUMN",
        help="for a target that is a time to an event: yes if it happened, no if still awaited",
    )
    _add_list(add, "--drop", "COLUMN", "leave this column out")
    add(
        "--groups",
        metavar="COLUMN",
        help="rows that share its value, such as a patient's, are never judged by each other",
    )
    add("--trees", type=_positive, default=200, metavar="N", help="default: %(default)s")
    add("--seed", type=int, default=0, metavar="N", help="default: %(default)s")
    add(
        "--no-tune",
        action="store_true",
        help="do not search for the best max_features and min_samples_leaf",
    )
    _add_list(add, "--set", "NAME=VALUE", "any parameter, such as min_samples_leaf=5", _parameter)
    _add_list(add, "--read-as", "COLUMN=KIND", f"KIND is one of {', '.join(KINDS)}", _column_kind)


def _add_reading(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "what a file cannot say about itself",
        "Most files need none of these. A model remembers those from --decimal on.",
    ).add_argument
    add("--encoding", type=_encoding, metavar="NAME", help="such as cp1252 (default: UTF-8)")
    add("--sheet", metavar="NAME", help="of a workbook (default: the first)")
    add("--skip", type=_whole, metavar="N", help="lines above the header (default: found out)")
    add("--no-header", action="store_true", help="name the columns column0, column1, ...")
    add("--separator", type=_character, metavar="CHAR", help=r"\t is a tab (default: found out)")
    add("--decimal", choices=(".", ","), metavar="CHAR", help="',' if 1,234 is a fraction")
    add("--thousands", type=_character, metavar="CHAR", help="'.' if 1.234 is a whole number")
    _add_list(add, "--date-format", "FORMAT", "such as %%d/%%m/%%Y, in the codes of strptime")
    _add_list(add, "--na", "TEXT", "this text, too, marks a missing value")
    add("--no-usual-na", action="store_true", help="read NA, null, ? and their like as text")


def _add_list(
    add: Callable[..., object],
    flag: str,
    metavar: str,
    meaning: str,
    parse: Callable[[str], Any] = str,
) -> None:
    meaning += "; may be repeated"
    add(flag, action="append", default=[], type=parse, metavar=metavar, help=meaning)


def _whole(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _share(text: str) -> float:
    try:
        if 0 < float(text) < 1:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number between 0 and 1, such as 0.9")


def _time(text: str) -> str:
    """As it was typed, since it names a column."""
    try:
        if 0 <= float(text) < float("inf"):
            return text.strip()
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a time in the target's unit, such as 365")


def _character(text: str) -> str:
    character = "\t" if text == r"\t" else text
    if len(character) != 1 or character.isalnum():
        raise argparse.ArgumentTypeError(f"{text!r} is not one mark or space")
    return character


def _encoding(text: str) -> str:
    try:
        "".encode(text)
        return codecs.lookup(text).name
    except LookupError:
        raise argparse.ArgumentTypeError(f"{text!r} is not an encoding of text") from None


def _parameter(text: str) -> tuple[str, Any]:
    name, has_value, value = text.partition("=")
    if not has_value:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    words = {"true": True, "false": False, "none": None}
    try:
        return name.strip(), ast.literal_eval(value)
    except (ValueError, SyntaxError):
        return name.strip(), words.get(value.lower(), value)


def _column_kind(text: str) -> tuple[str, str]:
    column, has_kind, kind = text.rpartition("=")
    if not has_kind or kind not in KINDS:
        raise argparse.ArgumentTypeError(f"{text!r} is not COLUMN=KIND, with KIND in {KINDS}")
    return column, kind


class _Command(NamedTuple):
    summary: str
    usage: str
    description: str
    add_own_options: Callable[[argparse.ArgumentParser], None]


_COMMANDS = {
    "fit": _Command(
        "train on a table; save a model and a report", "TABLE --target COLUMN", _FIT, _add_fit
    ),
    "predict": _Command(
        "apply a saved model to the rows of a table", "MODEL TABLE", _PREDICT, _add_predict
    ),
    "audit": _Command(
        "list the rows that are most likely to be wrong",
        "TABLE [--target COLUMN]",
        _AUDIT,
        _add_audit,
    ),
}
