"""Finds the numbers in a program that can be tuned without breaking it, and rewrites them."""

import ast
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from rsi_engine.files.source import Source, is_sum, source_of

if TYPE_CHECKING:
    from numpy import float64
    from numpy.typing import ArrayLike, NDArray

# An integer passed to these can be tuned. In any other call it may be a size or an axis.
_MATH_FUNCTIONS = {
    *("abs", "min", "max", "float", "clip", "minimum", "maximum", "where"),
    *("tanh", "sin", "cos", "exp", "sqrt", "sign", "copysign", "hypot"),
}
_ARITHMETIC = ast.Add | ast.Sub | ast.Mult | ast.Div
_SCALING = ast.Mult | ast.Div
_ORDERINGS = ast.Lt | ast.LtE | ast.Gt | ast.GtE
_Insertions = Sequence[tuple[int, str]]


class Constant(NamedTuple):
    """Locates a tunable number. In `a - 2.0 * b`, `value` is -2.0 and the span covers `- 2.0`."""

    start: int
    end: int
    value: float
    is_whole: bool
    form: str
    """A `term` includes the + or - before it, and a `tight` number needs brackets if negative."""

    def write(self, value: float) -> str:
        """Returns the text that gives the constant this value."""
        number = round(value) if self.is_whole else value + 0.0  # Adding 0.0 turns -0.0 into 0.0.
        if self.form == "term":
            return f"{'-' if number < 0 else '+'} {abs(number)!r}"
        if self.form == "tight" and number < 0:
            return f"({number!r})"
        return repr(number)


@functools.lru_cache(maxsize=64)
def find_constants(code: str) -> tuple[Constant, ...]:
    """Returns the program's tunable numbers, in the order in which they are written."""
    source = source_of(code)
    literals = (node for node in source.editable if isinstance(node, ast.Constant))
    return tuple(_to_constant(source, node) for node in literals if _is_tunable(source, node))


def rewrite(
    code: str, constants: Sequence[Constant], values: Sequence[float], inserting: _Insertions = ()
) -> str:
    """Returns the code with new values for its constants, and each (offset, text) inserted."""
    pairs = zip(constants, values, strict=True)
    changes = [(old.start, old.end, old.write(new)) for old, new in pairs if new != old.value]
    changes += [(at, at, text) for at, text in inserting]
    pieces = []
    position = 0
    for start, end, text in sorted(changes):
        pieces += [code[position:start], text]
        position = end
    return "".join([*pieces, code[position:]])


def rounded(values: "ArrayLike", steps: "ArrayLike") -> "NDArray[float64]":
    """Rounds each value to the fewest digits that move it by less than its step."""
    import numpy as np  # Here, so that the engine need not wait for it to start its sandbox.

    powers = np.floor(np.log10(np.clip(steps, 1e-15, 1e15)))
    # Both are whole powers of ten, which are exact, so the result prints short.
    up = 10.0 ** np.maximum(-powers, 0)
    down = 10.0 ** np.maximum(powers, 0)
    return np.asarray(np.rint(np.multiply(values, up) / down) * down / up)


def _to_constant(source: Source, node: ast.Constant) -> Constant:
    assert isinstance(node.value, int | float)
    start, end = source.span(node)
    value = float(node.value)
    is_whole = isinstance(node.value, int)
    term: ast.expr = node
    parent = source.parent[node]
    if isinstance(parent, ast.UnaryOp) and isinstance(parent.op, ast.USub):
        start, end = source.span(parent)
        value = -value
        term = parent
        parent = source.parent[term]
    is_base = isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.Pow)
    if is_base or isinstance(parent, ast.Attribute):
        return Constant(start, end, value, is_whole, "tight")
    while isinstance(parent, ast.BinOp) and isinstance(parent.op, _SCALING) and parent.left is term:
        term = parent
        parent = source.parent[term]
    sign = source.code[max(0, start - 2) : start]
    if is_sum(parent) and getattr(parent, "right", None) is term and sign in ("+ ", "- "):
        return Constant(start - 2, end, -value if sign == "- " else value, is_whole, "term")
    return Constant(start, end, value, is_whole, "plain")


def _is_tunable(source: Source, node: ast.Constant) -> bool:
    parent = source.parent[node]
    if isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.Pow) and parent.right is node:
        return False
    if type(node.value) is float:
        # Very small and very large numbers are guards and tolerances.
        return node.value == 0 or 1e-5 < abs(node.value) < 1e8
    return type(node.value) is int and 1 < node.value < 10**6 and _is_quantity(source, node, set())


def _is_quantity(source: Source, node: ast.AST, seen: set[str]) -> bool:
    """Says whether an integer only feeds arithmetic and thresholds, not an index, shape or loop."""
    computed = False
    for parent in source.ancestors(node):
        match parent:
            case ast.BinOp(op=op) if isinstance(op, _ARITHMETIC):
                if {type(parent.left), type(parent.right)} & {ast.List, ast.Tuple}:
                    return False  # It may be the length of a sequence.
                computed = True
            case ast.BinOp(op=ast.Pow(), left=base) if base is node:
                pass
            case ast.UnaryOp():
                pass
            case ast.IfExp(test=test) if test is not node:
                pass
            case ast.Call(func=function) if _variable_name(function) in _MATH_FUNCTIONS:
                pass
            case ast.Compare():
                return _is_threshold(source, parent)
            case ast.Assign([target]) | ast.AugAssign(target) | ast.AnnAssign(target):
                return _only_used_as_quantity(source, target, seen)
            case ast.Return():
                return computed  # A bare integer here is an action, or a size.
            case _:
                return False
        node = parent
    return False


def _is_threshold(source: Source, comparison: ast.Compare) -> bool:
    """Says whether a comparison orders amounts, and does not end a loop or test a size."""
    statement = next(up for up in source.ancestors(comparison) if isinstance(up, ast.stmt))
    if isinstance(statement, ast.While):
        return False
    if any(word in source.text(comparison) for word in ("len(", ".shape", ".size")):
        return False
    return all(isinstance(op, _ORDERINGS) for op in comparison.ops)


def _only_used_as_quantity(source: Source, target: ast.expr, seen: set[str]) -> bool:
    """Says whether every use of an assigned variable passes `_is_quantity`."""
    name = _variable_name(target)
    if name is None:
        return False
    if name in seen:
        return True
    reads = (node for node in source.parent if isinstance(getattr(node, "ctx", None), ast.Load))
    uses = [node for node in reads if _variable_name(node) == name]
    seen.add(name)
    return bool(uses) and all(_is_quantity(source, use, seen) for use in uses)


def _variable_name(node: ast.AST) -> str | None:
    return getattr(node, "id", None) or getattr(node, "attr", None)
