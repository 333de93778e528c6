"""CSV files in which text stays text: a spreadsheet takes no cell of them for a formula."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from rsi_engine.util.files import write_file

# Some spreadsheets split at semicolons and tabs too, whatever the quotes say.
_FORMULA = re.compile(r"(^|[;\t\n])(?=\s*[=+\-@＝＋－＠])")
_CONTROL = re.compile("[\0-\b\v-\x1f\x7f-\x9f]")


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """In UTF-8 with a BOM, without which Excel guesses the encoding."""
    csv.writer(text := io.StringIO()).writerows([header, *([*map(_cell, row)] for row in rows)])
    write_file(path, text.getvalue().encode("utf-8-sig", errors="replace"))


def _cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    return _FORMULA.sub(r"\1'", _CONTROL.sub("\ufffd", value.replace("\r\n", "\n")))
