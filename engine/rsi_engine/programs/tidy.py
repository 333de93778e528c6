"""Takes out of a program what can have no effect, so that winners stay readable."""

import ast
import contextlib

from rsi_engine.programs.parsing import InvalidProgram
from rsi_engine.programs.source import Source, is_sum

_MOST_PASSES = 20
_PURE = ast.Name | ast.Constant | ast.BinOp | ast.UnaryOp | ast.Compare | ast.IfExp | ast.BoolOp


def tidy(code: str, *, keep_zeros: bool) -> str:
    """Drops unread local variables and, once some weight has been tuned, terms of weight zero."""
    with contextlib.suppress(InvalidProgram):
        for _ in range(_MOST_PASSES):
            source = Source(code)
            cuts = _unread_assignments(source) + ([] if keep_zeros else _zero_terms(source))
            if not cuts:
                break
            reached = len(code)
            for start, end in sorted(cuts, reverse=True):
                if end <= reached:
                    code, reached = code[:start] + code[end:], start
    return code


def _weight(term: ast.expr) -> float | None:
    """The number that a product starts with."""
    while isinstance(term, ast.BinOp) and isinstance(term.op, ast.Mult):
        term = term.left
        if isinstance(term, ast.Constant) and isinstance(term.value, float):
            return term.value
    return None


def _zero_terms(source: Source) -> list[tuple[int, int]]:
    sums = [node for node in source.editable if isinstance(node, ast.BinOp) and is_sum(node)]
    zeros = [node for node in sums if _weight(node.right) == 0 and _is_pure(node.right)]
    # A blank policy is all zeros, and they are all that there is to tune.
    if 2 * len(zeros) > sum(_weight(node.right) is not None for node in sums):
        return []
    spans = ((source.span(node.left)[1], source.span(node)[1]) for node in zeros)
    return [
        (a, b) for a, b in spans if source.code.count("(", a, b) == source.code.count(")", a, b)
    ]


def _unread_assignments(source: Source) -> list[tuple[int, int]]:
    names = [node for node in source.parent if isinstance(node, ast.Name)]
    kept = {name.id for name in names if not isinstance(name.ctx, ast.Store)}
    kept |= {
        n.target.id
        for n in source.parent
        if isinstance(n, ast.AugAssign) and isinstance(n.target, ast.Name)
    }
    cuts = []
    for node in source.editable:
        match node, source.parent[node]:
            case ast.Assign([ast.Name(name)], value), ast.FunctionDef(body=[_, _, *_]):
                if name not in kept and _is_pure(value) and (span := _own_lines(source, node)):
                    cuts.append(span)
    return cuts[:1]


def _own_lines(source: Source, node: ast.expr | ast.stmt) -> tuple[int, int] | None:
    start, end = source.span(node)
    first, last = source.code.rfind("\n", 0, start) + 1, source.code.find("\n", end) + 1
    return (
        (first, last)
        if last and not (source.code[first:start] + source.code[end:last]).strip()
        else None
    )


def _is_pure(node: ast.expr) -> bool:
    inner = (part for part in ast.walk(node) if isinstance(part, ast.expr))
    return all(
        isinstance(part, _PURE) or (isinstance(part, ast.Call) and ast.unparse(part.func) == "abs")
        for part in inner
    )
