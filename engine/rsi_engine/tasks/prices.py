"""Supplies the bitcoin task's daily prices: synthetic ones, or those in the user's CSV file.

It reads what Coin Metrics, Yahoo Finance, CoinGecko and spreadsheets save, and refuses to guess.
"""

import csv
import datetime
import itertools
import math
import random
import re
import unicodedata
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from rsi_engine.tasks.price_cells import NUMBER_STYLES, NUMERIC_DATE, parse_date, parse_price
from rsi_engine.util.errors import UsageError
from rsi_engine.util.files import read_text

MAX_BYTES = 20_000_000
MAX_DAYS = 50_000
MIN_DAYS = 7
S = TypeVar("S")
T = TypeVar("T")
Series = list[tuple[datetime.date, float]]
_DATE_NAMES = ("date", "day", "time", "timestamp", "snappedat", "datetime", "timeopen", "datum")
_CLOSE_NAMES = ("close", "closeprice", "closingprice", "adjclose")
_PRICE_NAMES = ("priceusd", *_CLOSE_NAMES, "price", "closelast", "referencerateusd")
_MISSING = ("", "null", "nan", "na", "n/a", "#n/a", "none", "-", "–", "—")
_ADVICE = {
    "date": "day first, or month first? Write dates as 2024-01-31",
    "price": "decimals, or thousands? Save prices with two decimals",
}
_MAX_HEADER_LINES = 30
_DAY = datetime.timedelta(1)


class _Row(NamedTuple):
    line: int
    date: str
    price: str


class _Layout(NamedTuple):
    first_line: int  # The index of the first line of data.
    separator: str
    date_column: int
    price_column: int
    width: int


class _TableError(Exception):
    """Says what is wrong with a table. The message is written to follow the file's name."""

    def __init__(self, line: int | None, cause: str) -> None:
        super().__init__(f", line {line}: {cause}" if line else f": {cause}")


def synthetic() -> Series:
    """Makes ten years of a random walk whose drift and volatility change now and then."""
    rng = random.Random("prices")
    series = Series()
    price = 1000.0
    drift = 0.0
    volatility = 0.03
    for day in range(3653):
        if rng.random() < 1 / 120:
            drift = rng.gauss(0.0008, 0.003)
            volatility = rng.uniform(0.015, 0.05)
        price *= math.exp(rng.gauss(drift, volatility))
        series.append((datetime.date(2000, 1, 1) + day * _DAY, float(f"{price:.6g}")))
    return series


def read_prices(path: Path) -> Series:
    """Reads a price for every day, oldest first, or raises `UsageError` naming the bad line."""
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise UsageError(f"{path} is a workbook. Save its sheet as CSV.")
    try:
        rows = _read_rows(read_text(path, MAX_BYTES))
        orders = [False]
        if any(NUMERIC_DATE.match(row.date) for row in rows):
            orders.append(True)
        dates = _parse_column(rows, "date", parse_date, orders)
        prices = _parse_column(rows, "price", parse_price, NUMBER_STYLES)
        return _daily_series(sorted(zip(dates, prices, rows, strict=True)))
    except _TableError as error:
        raise UsageError(f"{path}{error}.") from None
    except csv.Error as error:
        raise UsageError(f"{path}: {error}.") from None


def _daily_series(days: list[tuple[datetime.date, float, _Row]]) -> Series:
    """Checks that the sorted rows give one sound price for each day, and drops repeated rows."""
    for _, price, row in days:
        if not 1e-12 < price < 1e12:
            cause = f"the price must be above 0 and below 1e12, not {row.price}"
            raise _TableError(row.line, cause)
    for (before, old, _), (day, new, row) in itertools.pairwise(days):
        if day == before and new != old:
            raise _TableError(row.line, f"{day} has two prices; give one a day")
        if day - before > _DAY:
            raise _TableError(row.line, f"there is a gap: no price for {before + _DAY}")
    prices = {day: price for day, price, _ in days}
    if len(prices) < MIN_DAYS:
        cause = f"it has {len(prices)} days of prices, and {MIN_DAYS} are the fewest"
        raise _TableError(None, cause)
    return list(prices.items())


def _read_rows(text: str) -> list[_Row]:
    lines = unicodedata.normalize("NFKC", text).split("\n")
    layout = _find_layout(lines[:_MAX_HEADER_LINES])
    data = lines[layout.first_line :]
    reader = csv.reader(data, delimiter=layout.separator, skipinitialspace=True)
    rows = []
    for cells in reader:
        row = _read_row(cells, layout.first_line + reader.line_num, layout)
        if row:
            rows.append(row)
        if len(rows) > MAX_DAYS:
            raise _TableError(None, f"it has over {MAX_DAYS:,} rows; give one price a day")
    # Coin Metrics lists days before there was a market, and today before it has closed.
    priced = [n for n, row in enumerate(rows) if row.price.lower() not in _MISSING]
    if not priced:
        raise _TableError(None, "it has no prices")
    return rows[priced[0] : priced[-1] + 1]


def _read_row(cells: list[str], line: int, layout: _Layout) -> _Row | None:
    """Returns None for a comment, a blank row, a second header or a total."""
    text = "".join(cells)
    if text.lstrip().startswith("#"):
        return None
    values = {n: cell.strip().lstrip("'") for n, cell in enumerate(cells)}
    date = values.get(layout.date_column, "")
    price = values.get(layout.price_column, "")
    if not date and _has_digit(price) and not re.search("(?i)[a-z]", text):
        raise _TableError(line, "the date is missing")
    is_day = _has_digit(date) and (len(cells) > 1 or date[0].isdigit())
    if not is_day:
        return None  # If it was a day after all, it shows up as a gap.
    if any(cell.strip() for cell in cells[layout.width :]):
        cause = f"it has too many columns; quote any value with {layout.separator!r} in it"
        raise _TableError(line, cause)
    return _Row(line, date, price)


def _find_layout(lines: list[str]) -> _Layout:
    """Tries each separator on each line, until one gives a header or a bare date and price."""
    for number, separator in itertools.product(range(len(lines)), "\t;|,"):
        reader = csv.reader([lines[number]], delimiter=separator, skipinitialspace=True)
        cells = next(reader, [])
        names = [re.sub(r"[^a-z0-9]", "", cell.lower()) for cell in cells]
        first_line = number + 1
        below = lines[first_line : first_line + 2]
        if [line.split(separator)[0].strip().lower() for line in below] == ["ticker", "date"]:
            names[:1] = ["date"]  # This is yfinance's header of three lines.
            first_line += 2
        columns = _date_and_price_columns(names)
        if columns:
            return _Layout(first_line, separator, *columns, width=len(cells))
        if _is_date_and_price(cells):
            return _Layout(number, separator, date_column=0, price_column=1, width=2)
    cause = "it needs a header that names a date column, and a price or close column"
    raise _TableError(None, cause)


def _date_and_price_columns(names: list[str]) -> tuple[int, int] | None:
    date = _find_column(names, _DATE_NAMES)
    price = _find_column(names, _PRICE_NAMES)
    others = [n for n, name in enumerate(names) if name and n != date]
    if price is None and len(others) == 1 and not any(map(_has_digit, names)):
        price = others[0]  # The only other column may have any name.
    if date is None or price is None or price == date:
        return None
    return date, price


def _is_date_and_price(cells: list[str]) -> bool:
    if len(cells) != 2 or not re.fullmatch(r"\W*[\d.,' ]+", cells[1]):
        return False
    day = cells[0].strip()
    return day[:1].isdigit() and any(parse_date(day, order) for order in (False, True))


def _has_digit(text: str) -> bool:
    return re.search(r"\d", text) is not None


def _find_column(names: list[str], wanted: Sequence[str]) -> int | None:
    """Finds a column by its exact name, or else by its start or end, as in `Close (USD)`."""
    for word in wanted:
        if word in names:
            return names.index(word)
    for word, name in itertools.product(wanted, names):
        if name.startswith(word) or name.endswith(word):
            return names.index(name)
    return None


def _parse_column(
    rows: list[_Row], column: str, parse: Callable[[str, S], T | None], styles: Sequence[S]
) -> list[T]:
    """Parses a column in the style that suits most rows. Styles that suit as many must agree."""
    texts = [getattr(row, column) for row in rows]
    readings = [[parse(text, style) for text in texts] for style in styles]
    fewest_failures = min(reading.count(None) for reading in readings)
    likeliest = [reading for reading in readings if reading.count(None) == fewest_failures]
    values = []
    for n, (row, text) in enumerate(zip(rows, texts, strict=True)):
        if text.lower() in _MISSING:
            raise _TableError(row.line, f"there is a gap: no price for {row.date}")
        if all(reading[n] is None for reading in readings):
            raise _TableError(row.line, f"{text[:40]!r} is not a {column}")
        value, *rivals = {reading[n] for reading in likeliest}
        if value is None or rivals:
            raise _TableError(row.line, f"{text} is ambiguous: {_ADVICE[column]}")
        values.append(value)
    return values
