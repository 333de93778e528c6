"""Finds which of a program's constants are the weights and offsets of its sums."""

import ast
from collections.abc import Sequence
from typing import NamedTuple

from rsi_engine.files.source import Source, is_sum
from rsi_engine.tuning.constants import Constant

_TIMES = " * "


class Term(NamedTuple):
    """Describes a constant in a sum: a weight of the text at `factor`, or else the sum's offset."""

    total: ast.AST
    factor: tuple[int, int] | None


def find_terms(source: Source, constants: Sequence[Constant]) -> dict[int, Term]:
    """Returns the term of each constant that has one, by the constant's index."""
    places = {constant.end: place for place, constant in enumerate(constants)}
    terms = {}
    for node in source.editable:
        _, end = source.span(node)
        if isinstance(node, ast.Constant) and end in places:
            term = _term_of(source, node)
            if term:
                terms[places[end]] = term
    return terms


def _term_of(source: Source, constant: ast.Constant) -> Term | None:
    parent = source.parent[constant]
    weight: ast.expr = parent if isinstance(parent, ast.UnaryOp) else constant
    product = _product_starting_with(source, weight)
    total: ast.AST = product
    while is_sum(source.parent[total]):
        total = source.parent[total]
    if product is weight:
        return None if total is weight else Term(total, factor=None)
    _, weight_end = source.span(weight)
    _, product_end = source.span(product)
    if not source.code.startswith(_TIMES, weight_end):
        return None
    return Term(total, factor=(weight_end + len(_TIMES), product_end))


def _product_starting_with(source: Source, node: ast.expr) -> ast.expr:
    parent = source.parent[node]
    if isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.Mult) and parent.left is node:
        return _product_starting_with(source, parent)
    return node
