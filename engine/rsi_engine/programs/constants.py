"""Which numbers in a program can be changed without breaking it, and how to write new ones."""

import ast
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rsi_engine.programs.source import Source, is_sum, source_of

# An integer passed to these is a quantity. To any other call it may be a size or an axis.
_TAKE_QUANTITIES = {
    *("abs", "min", "max", "float", "clip", "minimum", "maximum", "where"),
    *("tanh", "sin", "cos", "exp", "sqrt", "sign", "copysign", "hypot"),
}
_ARITHMETIC = ast.Add | ast.Sub | ast.Mult | ast.Div
_ORDERINGS = ast.Lt | ast.LtE | ast.Gt | ast.GtE


class Constant(NamedTuple):
    """`value` is signed as written: in `a - 2.0 * b` it is -2.0, and the span covers `- 2.0`."""

    start: int
    end: int
    value: float
    is_whole: bool
    form: str
    """`term`: it owns the + or - before it. `tight`: a negative one needs brackets."""

    def write(self, value: float) -> str:
        number = round(value) if self.is_whole else value + 0.0
        if self.form == "term":
            return f"{'-' if number < 0 else '+'} {abs(number)!r}"
        return f"({number!r})" if self.form == "tight" and number < 0 else repr(number)


@functools.lru_cache(maxsize=64)
def find_constants(code: str) -> tuple[Constant, ...]:
    source = source_of(code)
    return tuple(
        _locate(source, node)
        for node in source.editable
        if isinstance(node, ast.Constant) and _is_tunable(source, node)
    )


def rewrite(
    code: str,
    constants: Sequence[Constant],
    values: Sequence[float],
    inserting: Sequence[tuple[int, str]] = (),
) -> str:
    """`inserting` holds more text to put in, each piece with its offset."""
    changes = [
        (constant.start, constant.end, constant.write(value))
        for constant, value in zip(constants, values, strict=True)
        if value != constant.value
    ]
    pieces, position = [], 0
    for start, end, text in sorted([*changes, *((at, at, text) for at, text in inserting)]):
        pieces += [code[position:start], text]
        position = end
    return "".join([*pieces, code[position:]])


def rounded(values: ArrayLike, steps: ArrayLike) -> NDArray[np.float64]:
    """Each with the fewest digits that keep it within its step."""
    powers = np.floor(np.log10(np.clip(steps, 1e-15, 1e15)))
    # Both are whole powers of ten, which are exact, so the result prints short.
    up, down = 10.0 ** np.maximum(-powers, 0), 10.0 ** np.maximum(powers, 0)
    return np.asarray(np.rint(np.multiply(values, up) / down) * down / up)


def _locate(source: Source, node: ast.Constant) -> Constant:
    assert isinstance(node.value, int | float)
    (start, end), value, is_whole = source.span(node), float(node.value), type(node.value) is int
    whole: ast.expr = node
    parent = source.parent[node]
    if isinstance(parent, ast.UnaryOp) and isinstance(parent.op, ast.USub):
        (start, end), value, whole = source.span(parent), -value, parent
        parent = source.parent[parent]
    is_base = isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.Pow)
    if is_base or isinstance(parent, ast.Attribute):
        return Constant(start, end, value, is_whole, "tight")
    while (
        isinstance(parent, ast.BinOp)
        and isinstance(parent.op, ast.Mult | ast.Div)
        and parent.left is whole
    ):
        whole, parent = parent, source.parent[parent]
    sign = source.code[max(0, start - 2) : start]
    if is_sum(parent) and getattr(parent, "right", None) is whole and sign in ("+ ", "- "):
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
    """Whether an integer only ever feeds arithmetic and thresholds, and no index, shape or loop."""
    computed = False
    for parent in source.ancestors(node):
        match parent:
            case ast.BinOp(op=op) if isinstance(op, _ARITHMETIC):
                if any(
                    isinstance(side, ast.List | ast.Tuple) for side in (parent.left, parent.right)
                ):
                    return False
                computed = True
            case ast.BinOp(op=ast.Pow(), left=base) if base is node:
                pass
            case ast.UnaryOp():
                pass
            case ast.IfExp(test=test):
                if test is node:
                    return False
            case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
                if name not in _TAKE_QUANTITIES:
                    return False
            case ast.Compare(ops=ops):
                in_loop = isinstance(_statement(source, parent), ast.While)
                is_size = any(word in source.text(parent) for word in ("len(", ".shape", ".size"))
                return all(isinstance(op, _ORDERINGS) for op in ops) and not (in_loop or is_size)
            case (
                ast.Assign(targets=[target])
                | ast.AugAssign(target=target)
                | ast.AnnAssign(target=target)
            ):
                return _only_used_as_quantity(source, target, seen)
            case ast.Return() | ast.List() | ast.Tuple() if not seen and not computed:
                return False  # A bare integer here is an action, or a size.
            case ast.Return():
                return computed
            case _:
                return False
        node = parent
    return False


def _statement(source: Source, node: ast.AST) -> ast.AST:
    return next(up for up in source.ancestors(node) if isinstance(up, ast.stmt))


def _only_used_as_quantity(source: Source, target: ast.expr, seen: set[str]) -> bool:
    name = getattr(target, "id", None) or getattr(target, "attr", None)
    if name is None or name in seen:
        return name is not None
    uses = [
        node
        for node in source.parent
        if isinstance(node, ast.Name | ast.Attribute)
        and isinstance(node.ctx, ast.Load)
        and (node.id if isinstance(node, ast.Name) else node.attr) == name
    ]
    seen.add(name)
    return bool(uses) and all(_is_quantity(source, use, seen) for use in uses)
