"""Writes CSV files, escaping any text that a spreadsheet would run as a formula."""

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
    """Writes the table in UTF-8 with a byte order mark, without which Excel guesses wrongly."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow([_escape(name) for name in header])
    for row in rows:
        writer.writerow([_escape(value) for value in row])
    write_file(path, text.getvalue().encode("utf-8-sig", errors="replace"))


def _escape(value: object) -> object:
    if not isinstance(value, str):
        return value
    printable = _CONTROL.sub("\ufffd", value.replace("\r\n", "\n"))
    return _FORMULA.sub(r"\1'", printable)
