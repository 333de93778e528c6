"""Removes code that can have no effect from a program, so that winners stay readable."""

import ast
import contextlib
from collections.abc import Iterable
from typing import NamedTuple

from rsi_engine.files.parsing import InvalidProgram
from rsi_engine.files.source import Source, is_sum

_MAX_PASSES = 20
_PURE = ast.Name | ast.Constant | ast.BinOp | ast.UnaryOp | ast.Compare | ast.IfExp | ast.BoolOp


class Edit(NamedTuple):
    """Puts `text` in place of a span of a program."""

    start: int
    end: int
    text: str


def tidy(code: str, *, keep_zeros: bool) -> str:
    """Drops local variables that are never read and, unless `keep_zeros`, terms of weight zero."""
    with contextlib.suppress(InvalidProgram):
        for _ in range(_MAX_PASSES):
            source = Source(code)
            cuts = _unread_assignment(source)
            if not keep_zeros:
                cuts += _zero_terms(source)
            if not cuts:
                break
            code = edited(code, [Edit(start, end, "") for start, end in cuts])
    return code


def edited(code: str, edits: Iterable[Edit]) -> str:
    """Makes edits from the end, and passes over any that overlaps one already made."""
    reached = len(code)
    for start, end, text in sorted(edits, key=lambda edit: (-edit.end, edit.start)):
        if end <= reached:
            code = code[:start] + text + code[end:]
            reached = start
    return code


def _weight(term: ast.expr) -> float | None:
    """Returns the number that a product starts with, or None if it is no such product."""
    while isinstance(term, ast.BinOp) and isinstance(term.op, ast.Mult):
        term = term.left
        if isinstance(term, ast.Constant) and isinstance(term.value, float):
            return term.value
    return None


def _zero_terms(source: Source) -> list[tuple[int, int]]:
    sums = [node for node in source.editable if isinstance(node, ast.BinOp) and is_sum(node)]
    zeros = [node for node in sums if _weight(node.right) == 0 and _is_pure(node.right)]
    # A starting policy is all zeros, and removing them would leave nothing to tune.
    if 2 * len(zeros) > sum(_weight(node.right) is not None for node in sums):
        return []
    spans = ((source.span(node.left)[1], source.span(node)[1]) for node in zeros)
    code = source.code
    return [span for span in spans if code.count("(", *span) == code.count(")", *span)]


def _unread_assignment(source: Source) -> list[tuple[int, int]]:
    """Finds at most one, since removing several at once could leave a function with no body."""
    names = [node for node in source.parent if isinstance(node, ast.Name)]
    read = {name.id for name in names if not isinstance(name.ctx, ast.Store)}
    updated = (node.target for node in source.parent if isinstance(node, ast.AugAssign))
    read |= {target.id for target in updated if isinstance(target, ast.Name)}
    for node in source.editable:
        match node, source.parent[node]:
            case ast.Assign([ast.Name(name)], value), ast.FunctionDef(body=[_, _, *_]):
                if name in read or not _is_pure(value):
                    continue
                span = _line_span(source, node)
                if span:
                    return [span]
    return []


def _line_span(source: Source, node: ast.expr | ast.stmt) -> tuple[int, int] | None:
    """Returns the span of a node's whole lines, or None if anything else is written on them."""
    start, end = source.span(node)
    first = source.code.rfind("\n", 0, start) + 1
    last = source.code.find("\n", end) + 1
    beside = source.code[first:start] + source.code[end:last]
    return (first, last) if last and not beside.strip() else None


def _is_pure(node: ast.expr) -> bool:
    inner = (part for part in ast.walk(node) if isinstance(part, ast.expr))
    others = (part for part in inner if not isinstance(part, _PURE))
    return all(isinstance(part, ast.Call) and ast.unparse(part.func) == "abs" for part in others)
