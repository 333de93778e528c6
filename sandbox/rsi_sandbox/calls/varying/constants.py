"""Collects the numbers and texts that changed code mentions, which make telling inputs."""

from __future__ import annotations

import ast
import inspect
import sys
import types
from collections.abc import Iterator
from typing import Any

from ..common.repository import LIBRARY, Repository
from ..observing.probes import ChangedFile, names_used

_MAX_CONSTANTS = 150
_MAX_TEXT = 40
_CHANGED_WEIGHT = 3


def constants_in(files: list[ChangedFile], repository: Repository) -> list[Any]:
    """Returns constants in and near the change. Those on changed lines come several times."""
    changed: list[Any] = []
    near: list[Any] = []
    for file in files:
        for node in file.near:
            for line, constant in _literals(node):
                (changed if line in file.lines else near).append(constant)
        near += _constants_used(file, repository)
    return _usable(changed) * _CHANGED_WEIGHT + _usable(near)


def _usable(constants: list[Any]) -> list[Any]:
    numbers = [each for each in constants if type(each) in (int, float) and abs(each) < 1e30]
    texts = [each for each in constants if type(each) is str and 0 < len(each) <= _MAX_TEXT]
    return list(dict.fromkeys([*numbers, *texts]))[:_MAX_CONSTANTS]


def _literals(node: ast.AST) -> Iterator[tuple[int, Any]]:
    if isinstance(node, ast.Constant):
        yield node.lineno, node.value
    elif isinstance(node, ast.BinOp) and _is_small(node.left) and _is_small(node.right):
        expression = compile(ast.Expression(node), "<constant>", "eval")
        # Python has already folded this constant.
        yield from ((node.lineno, each) for each in expression.co_consts)
    elif not isinstance(node, ast.Raise):  # The wording of an error is no clue.
        for child in ast.iter_child_nodes(node):
            yield from _literals(child)


def _is_small(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and type(node.value) is int


def _constants_used(file: ChangedFile, repository: Repository) -> Iterator[Any]:
    """Yields the constants of what the changed code imports from the rest of the repository."""
    names = sorted({name for node in file.touched for name in names_used(node)})
    for module_name in sorted(repository.modules):
        if repository.file_of_module(module_name) != file.path:
            continue
        for value in map(vars(sys.modules[module_name]).get, names):
            if isinstance(value, types.FunctionType):
                code = inspect.unwrap(value).__code__
                if repository.kind_of(code.co_filename) != LIBRARY:
                    yield from code.co_consts
            else:
                yield value
