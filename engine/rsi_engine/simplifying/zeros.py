"""Rewrites a program's arithmetic without its terms of zero and its factors of one."""

import ast
import copy

from rsi_engine.files.source import Located, Source, is_sum
from rsi_engine.files.tidy import Edit, edited

WIDTH = 100
_NEEDS_NO_BRACKETS = ast.BinOp | ast.Name | ast.Constant | ast.Call | ast.Subscript | ast.Attribute


def fold_zeros(code: str) -> str:
    """Turns `0 * x - 1.0 * y + 0` into `-y`. What is `# fixed`, or has no such part, is kept."""
    source = Source(code)
    edits = []
    reached = 0
    for node in sorted(source.editable, key=lambda node: _outer_first(source, node)):
        if not isinstance(node, ast.BinOp) or source.span(node)[0] < reached:
            continue
        reached = source.span(node)[1]
        folded = _Folder().visit(copy.deepcopy(node))
        if ast.dump(folded) != ast.dump(node):
            edits.append(_edit(source, node, folded))
    return edited(code, edits)


def _outer_first(source: Source, node: Located) -> tuple[int, int]:
    start, end = source.span(node)
    return start, -end


class _Folder(ast.NodeTransformer):
    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        left = _number(node.left)
        right = _number(node.right)
        match node.op:
            case ast.Add() | ast.Sub() if right == 0:
                return node.left
            case ast.Add() if left == 0:
                return node.right
            case ast.Sub() if left == 0:
                return _negated(node.right)
            case ast.Mult() | ast.Div() if _is_sequence(node.left) or _is_sequence(node.right):
                return node
            case ast.Mult() if left == 0 or right == 0:
                return ast.Constant(0)
            case ast.Div() if left == 0:
                return ast.Constant(0)
            case ast.Mult() | ast.Div() if right == 1:
                return node.left
            case ast.Mult() if left == 1:
                return node.right
            case ast.Mult() if left == -1:
                return _negated(node.right)
        return node


def _is_sequence(node: ast.expr) -> bool:
    return isinstance(node, ast.List | ast.Tuple)


def _number(node: ast.expr) -> float | None:
    match node:
        case ast.Constant(int(value) | float(value)):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int(value) | float(value))):
            return -value
    return None


def _negated(node: ast.expr) -> ast.expr:
    """Puts the sign on a product's first factor, where it needs no brackets."""
    match node:
        case ast.UnaryOp(ast.USub(), operand):
            return operand
        case ast.BinOp(left, ast.Mult() | ast.Div() as operator, right):
            return ast.BinOp(_negated(left), operator, right)
    return ast.UnaryOp(ast.USub(), node)


def _edit(source: Source, node: ast.expr, folded: ast.expr) -> Edit:
    """Lays an assignment out anew, since a sum of several lines may now fit on one."""
    text = ast.unparse(folded)
    statement = source.parent[node]
    if isinstance(statement, ast.Assign) and len(statement.targets) == 1:
        opening = f"{source.text(statement.targets[0])} = "
        if statement.col_offset + len(opening + text) > WIDTH:
            text = _wrapped(folded, " " * statement.col_offset)
        return Edit(*source.span(statement), opening + text)
    is_negative = isinstance(folded, ast.UnaryOp) and isinstance(folded.op, ast.USub)
    if not (is_negative or isinstance(folded, _NEEDS_NO_BRACKETS)):
        text = f"({text})"
    return Edit(*source.span(node), text)


def _wrapped(total: ast.expr, indent: str) -> str:
    """Writes a long sum in brackets, with as many whole terms on each line as fit."""
    terms = []
    while isinstance(total, ast.BinOp) and is_sum(total):
        # Beside a stand-in for the rest, a term keeps its sign and any brackets that it needs.
        terms.append(ast.unparse(ast.BinOp(ast.Name(""), total.op, total.right)).strip())
        total = total.left
    first = ast.unparse(total)
    if terms:
        first = ast.unparse(ast.BinOp(total, ast.Add(), ast.Name(""))).removesuffix(" + ")
    lines = [f"{indent}    {first}"]
    for term in reversed(terms):
        if len(lines[-1]) + 1 + len(term) > WIDTH:
            lines.append(f"{indent}    {term}")
        else:
            lines[-1] += f" {term}"
    return "\n".join(["(", *lines, f"{indent})"])
