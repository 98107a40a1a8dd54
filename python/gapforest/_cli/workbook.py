"""A sheet of a workbook as lines of text, which are then read as any others are."""

import csv
import io
import re
from datetime import timedelta

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from gapforest._cli.spellings import folded

_MAY_BE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}").fullmatch


def read_sheet(path: str, sheet: str | None) -> tuple[io.StringIO, list[str]]:
    """The sheet, or the first visible one, with tabs; and what to tell the user."""
    try:
        with open(path, "rb") as stream:
            book = CalamineWorkbook.from_filelike(stream)
        sheets = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
        names = [each.name for each in sheets if each.visible == SheetVisibleEnum.Visible]
        chosen = names
        if sheet is not None:
            chosen = [each.name for each in sheets if folded(each.name) == folded(sheet)]
        if not chosen:
            raise ValueError(f"it has no sheet {sheet!r}, only {', '.join(map(repr, names))}.")
        cells = book.get_sheet_by_name(chosen[0], load_merged_cells=False)
        rows = cells.to_python(skip_empty_area=False)
    except CalamineError as error:
        raise ValueError(f"not a readable workbook ({error}).") from error
    file = io.StringIO(newline=None)
    csv.writer(file, delimiter="\t").writerows(map(_text, row) for row in rows)
    file.seek(0)
    if sheet is not None or len(names) == 1:
        return file, []
    return file, [f"Read the sheet {names[0]!r}. For another, such as {names[1]!r}, give --sheet."]


def _text(cell: object) -> str:
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(cell.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    text = str(cell)
    if isinstance(cell, float):
        # A fourth decimal shows that the point in 1.234 marks no thousands.
        return f"{text}0" if _MAY_BE_THOUSANDS(text) else text.removesuffix(".0")
    return text
