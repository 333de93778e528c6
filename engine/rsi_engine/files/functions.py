"""Finds where each function of a source file begins and ends."""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from rsi_engine.files import parsing, patches

_COMMENT = re.compile(r"\s*(//|/?\*|#)")
_CONTINUES_HEADING = re.compile(r"\s*([{)#]|where\b|$)")


class Function(NamedTuple):
    """Names a function. Lines count from 1, and the last one is part of it."""

    name: str
    first_line: int
    last_line: int


def functions_in(path: str, text: str) -> list[Function]:
    """Lists a file's functions. Outside Python, it goes by indentation, and lists types too."""
    if path.endswith(".py"):
        try:
            return list(_in_python(parsing.parse(text), ""))
        except parsing.InvalidProgram:
            pass  # The repository's Python may be newer than ours.
    lines = text.split("\n")
    named = ((number, patches.defined_name(line)) for number, line in enumerate(lines))
    return [
        Function(name, number + 1, _last_line(lines, number))
        for number, name in named
        if name and not _COMMENT.match(lines[number])
    ]


def function_at(functions: list[Function], line: int) -> Function | None:
    """Returns the innermost of the functions that hold a line."""
    holding = (each for each in functions if each.first_line <= line <= each.last_line)
    return max(holding, key=lambda each: each.first_line, default=None)


def _in_python(node: ast.AST, prefix: str) -> Iterator[Function]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef):
            first_line = min(each.lineno for each in (child, *child.decorator_list))
            yield Function(prefix + child.name, first_line, child.end_lineno or first_line)
        if isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield from _in_python(child, f"{prefix}{child.name}.")
        elif not isinstance(child, ast.expr):
            yield from _in_python(child, prefix)


def _last_line(lines: list[str], heading: int) -> int:
    """Finds the next line that is indented no more than a heading, and is no part of it."""
    depth = _indent(lines[heading])
    for number in range(heading + 1, len(lines)):
        line = lines[number]
        is_label = line.endswith(":") and " " not in line.strip()
        if _indent(line) <= depth and not (_CONTINUES_HEADING.match(line) or is_label):
            return number + 1 if line.lstrip().startswith(("}", "end")) else number
    return len(lines)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
