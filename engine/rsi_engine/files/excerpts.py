"""Shortens programs and other text for a prompt, and marks every cut."""

import functools
import re
from collections.abc import Iterable

from rsi_engine.files import parsing, patches

_IMPORT = re.compile(r"(import|from|use|#include) ")
_TOP_LEVEL_NAME = re.compile(r"(?:def |class )(\w+)|(\w+) *[:=]")
_MAX_OUTLINE_LINES = 60
_GAP_MARK_CHARS = 40
_FROZEN_CHARS = 8000
_NEAR_LINES = 8
_MAX_BODY_LINES = 30


def clipped(text: str, limit: int) -> str:
    """Keeps the start and the end of a long text."""
    if len(text) <= limit:
        return text
    head = text[: limit // 3]
    tail = text[-(2 * limit // 3) :]
    return f"{head}\n[… {len(text) - len(head) - len(tail):,} characters left out …]\n{tail}"


def on_one_line(text: str, limit: int) -> str:
    """Joins a text's words with single spaces, and cuts it to `limit` characters."""
    text = " ".join(text.split())
    return text if len(text) <= limit else text[: limit - 1] + "…"


def excerpt(lines: list[str], wanted: Iterable[range], limit: int, *, fills: bool = True) -> str:
    """Keeps the wanted lines, then those that define things, and if it `fills`, the first ones."""
    outline = [n for n, line in enumerate(lines) if patches.defined_name(line)]
    numbers = (n for span in wanted for n in range(max(span.start, 0), min(span.stop, len(lines))))
    rest = range(len(lines) if fills else 0)
    kept: set[int] = set()
    for number in dict.fromkeys([*numbers, *outline[:_MAX_OUTLINE_LINES], *rest]):
        limit -= len(lines[number])
        if number - 1 not in kept:
            limit -= _GAP_MARK_CHARS
        if limit < 0:
            break
        kept.add(number)
    return _with_gaps_marked(lines, kept)


def _with_gaps_marked(lines: list[str], kept: set[int]) -> str:
    pieces = []
    expected = 0
    for number in [*sorted(kept), len(lines)]:
        if number > expected:
            pieces.append(f"[… lines {expected + 1}-{number} not shown …]\n")
        pieces += lines[number : number + 1]
        expected = number + 1
    return "".join(pieces)


@functools.lru_cache(maxsize=32)
def outlined(code: str) -> str:
    """Shows a program's evolve blocks in full, and only what bears on them of long frozen text."""
    lines = patches.split_lines(code)
    blocks = _block_lines(code)
    editable = "".join(lines[n] for block in blocks for n in block)
    if len(code) - len(editable) <= _FROZEN_CHARS:
        return code
    near = [range(block.start - _NEAR_LINES, block.stop + _NEAR_LINES) for block in blocks]
    wanted = [*blocks, *near, *_related_lines(lines, editable)]
    limit = len(editable) + _GAP_MARK_CHARS * len(blocks) + _FROZEN_CHARS
    return excerpt(lines, wanted, limit, fills=False)


def _related_lines(lines: list[str], editable: str) -> list[range]:
    """Finds the imports, the definitions that the editable text uses, and some uses of its own."""
    words = set(re.findall(r"\w+", editable))
    defined = set(re.findall(r"(?m)^\s*(?:def|class|fn) (\w+)", editable))
    imports = []
    definitions = []
    uses = []
    for number, line in enumerate(lines):
        name = _TOP_LEVEL_NAME.match(line)
        if _IMPORT.match(line):
            imports.append(range(number, number + 1))
        elif name and (name[1] or name[2]) in words:
            definitions.append(_statement_at(lines, number))
        elif defined and not defined.isdisjoint(re.findall(r"\w+", line)):
            uses.append(range(number - 2, number + 3))
    return [*imports[:20], *definitions, *uses[:6]]


def editable_text(code: str) -> str:
    """Returns a program's evolve blocks with their markers, or all of it if it has none."""
    lines = patches.split_lines(code)
    return "".join(lines[number] for block in _block_lines(code) for number in block)


@functools.lru_cache(maxsize=64)  # Many prompts show the same few programs.
def briefly(code: str, beside: str, limit: int) -> tuple[str, bool]:
    """Returns a program's editable text or, if much shorter, a diff from `beside`, and which."""
    text = editable_text(code)
    diff = patches.text_diff(beside, code)
    is_diff = 0 < len(diff) < len(text) / 2
    return clipped(diff if is_diff else text, limit), is_diff


def _block_lines(code: str) -> list[range]:
    try:
        spans = parsing.editable_spans(code) if parsing.has_blocks(code) else []
    except parsing.InvalidProgram:  # A repair must show a program whose markers are broken.
        spans = []
    blocks = [range(code.count("\n", 0, a) - 1, code.count("\n", 0, b) + 1) for a, b in spans]
    return blocks or [range(len(patches.split_lines(code)))]


def _statement_at(lines: list[str], first: int) -> range:
    last = min(first + _MAX_BODY_LINES, len(lines))
    unindented = (n for n in range(first + 1, last) if re.match(r"[\w@#]", lines[n]))
    return range(first, next(unindented, last))
