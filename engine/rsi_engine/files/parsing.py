"""Checks, fingerprints and compares programs, and finds their evolve blocks.

An evolve block is the text between the comments EVOLVE-BLOCK-START and EVOLVE-BLOCK-END.
If a program has such blocks, only the text inside them may change.
"""

import ast
import contextlib
import functools
import hashlib
import itertools
import re
import warnings

from rsi_engine.files.sections import sections

MAX_PROGRAM_BYTES = 2_000_000
_MODULE_DUMP = ast.dump(ast.parse("pass"))
_MARKER = re.compile(r"^[^\w\n]*EVOLVE-BLOCK-(START|END)\b.*$", re.MULTILINE | re.IGNORECASE)


class InvalidProgram(Exception):
    """Says why some text is not a usable program. `kind` is logged in the `Rejected` event."""

    def __init__(self, kind: str, message: str, detail: str = "") -> None:
        super().__init__(message)
        self.kind = kind
        self.message = message
        self.detail = detail


def parse(code: str) -> ast.Module:
    """Parses Python, or raises `InvalidProgram` with the syntax error."""
    if len(code) > MAX_PROGRAM_BYTES:
        message = f"the program is over {MAX_PROGRAM_BYTES:,} characters long"
        raise InvalidProgram("invalid", message)
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(code)
    except SyntaxError as error:
        message = f"{type(error).__name__}: {error.msg} (line {error.lineno})"
        raise InvalidProgram("syntax", message, (error.text or "").rstrip()[:500]) from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise InvalidProgram("syntax", f"the program cannot be parsed: {error}") from None


@functools.lru_cache(maxsize=32)  # An operator checks its program, and then the pipeline does.
def fingerprint(code: str, *, is_policy: bool) -> str:
    """Checks a program, and returns a hash of it that ignores comments and layout."""
    dump, names = _outline(code)
    count = names.count("Solution")
    if is_policy and count != 1:
        found = count or ", ".join(names) or "none"
        message = f"the program needs one top-level class Solution, and has {found}"
        raise InvalidProgram("invalid", message)
    return digest(code if dump is None else dump)


def _outline(code: str) -> tuple[str | None, list[str]]:
    """Returns what `ast.dump` gives for a program, if it can, and the names that it defines."""
    parts = sections(code)
    if len(parts) > 1 and len(code) <= MAX_PROGRAM_BYTES:
        with contextlib.suppress(InvalidProgram, RecursionError, ValueError):
            dumps, names = zip(*map(_section_outline, parts), strict=True)
            whole = _MODULE_DUMP.replace("Pass()", ", ".join(filter(None, dumps)))
            return whole, [name for some in names for name in some]
    tree = parse(code)
    try:
        return ast.dump(tree), _defined_names(tree)
    except (RecursionError, ValueError):  # A very long sum, or a vast integer.
        return None, _defined_names(tree)


@functools.lru_cache(maxsize=2048)
def _section_outline(section: str) -> tuple[str, list[str]]:
    tree = parse(section)
    return ", ".join(map(ast.dump, tree.body)), _defined_names(tree)


def _defined_names(tree: ast.Module) -> list[str]:
    kinds = ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef
    return [node.name for node in tree.body if isinstance(node, kinds)]


def digest(text: str) -> str:
    """Returns a short hash of a text."""
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def editable_spans(code: str) -> list[tuple[int, int]]:
    """Returns the start and end offsets of each evolve block, or of all text if there is none."""
    markers = _markers(code)
    if not markers:
        return [(0, len(code))]
    words = itertools.cycle(("START", "END"))
    unpaired = [marker for marker in markers if marker[1].upper() != next(words)]
    if unpaired or len(markers) % 2:
        marker = unpaired[0] if unpaired else markers[-1]
        line = code.count("\n", 0, marker.start(1)) + 1
        message = f"EVOLVE-BLOCK-{marker[1].upper()} on line {line} has no partner"
        raise InvalidProgram("invalid", message)
    pairs = zip(markers[::2], markers[1::2], strict=True)
    return [(start.end() + 1, end.start()) for start, end in pairs]


def has_blocks(code: str) -> bool:
    """Says whether a program has any evolve block markers."""
    return bool(_markers(code))


def _markers(code: str) -> list[re.Match[str]]:
    """Looks only at the lines that have the word, which is far quicker in a long program."""
    lowered = code.encode("ascii", "replace").lower()  # It has a byte for each character.
    found = []
    place = lowered.find(b"evolve-block-")
    while place >= 0:
        marker = _MARKER.match(code, code.rfind("\n", 0, place) + 1)
        if marker:
            found.append(marker)
        line_end = code.find("\n", place)
        if line_end < 0:
            break
        place = lowered.find(b"evolve-block-", line_end)
    return found


def frozen_parts(code: str) -> list[str]:
    """Returns the text that may not change: that before, between and after the evolve blocks."""
    edges = [0, *(edge for span in editable_spans(code) for edge in span), len(code)]
    return [code[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]


def similarity(first: str, second: str) -> float:
    """Returns the share of token trigrams that two programs have in common, ignoring comments."""
    ours = _trigrams(first)
    theirs = _trigrams(second)
    if not (ours or theirs):
        return 1.0
    return 2 * len(ours & theirs) / (len(ours) + len(theirs))


def _trigrams(code: str) -> set[tuple[str, str, str]]:
    tokens = re.findall(r"\w+|\S", re.sub(r"#.*", "", code))
    return set(zip(tokens, tokens[1:], tokens[2:], strict=False))
