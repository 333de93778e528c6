"""Defines the small random changes to Python that the `mutate` operator draws from."""

import ast
import random
from collections.abc import Callable

from rsi_engine.files.patches import common_length
from rsi_engine.files.source import Source, is_sum
from rsi_engine.files.tidy import tidy
from rsi_engine.proposing.operators.base import Proposal
from rsi_engine.tuning.constants import find_constants, rewrite, rounded

_ARITHMETIC = ast.Add | ast.Sub | ast.Mult | ast.Div
_TERMS = ("{a} * {b}", "{a} * {b}", "abs({a})", "{a} * abs({b})", "({a} > 0)", "({a} > 0) * {b}")
_SYMBOLS: dict[type, str] = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}
_SYMBOLS |= {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.And: "and", ast.Or: "or"}
_SWAPS = {"+": "-", "-": "+", "*": "/", "/": "*", "<": ">", ">": "<", "<=": ">", ">=": "<"}
_SWAPS |= {"and": "or", "or": "and"}


def mutated(
    source: Source, rng: random.Random, *, tidies: bool = True, lines_above: int = 0
) -> Proposal | None:
    """Makes one random change, or returns None if the kind that was drawn does not apply."""
    [mutation] = rng.choices(list(_MUTATIONS), list(_MUTATIONS.values()))
    child = mutation(source, rng)
    if child is None:
        return None
    line = lines_above + common_length(source.code.split("\n"), child.code.split("\n")) + 1
    code = child.code
    if tidies:
        code = tidy(code, keep_zeros=mutation is _add_zero_terms)
    return Proposal(code, child.name, f"{child.name}, from line {line}")


def _add_term(source: Source, rng: random.Random) -> Proposal | None:
    site = _random_formula(source, rng)
    if site is None:
        return None
    formula, names = site
    term = _random_term(rng, names)
    code = source.replace(formula, f"{source.text(formula)} {_random_signed(rng)} * {term}")
    return Proposal(code, f"added {term}")


def _add_zero_terms(source: Source, rng: random.Random) -> Proposal | None:
    """Adds terms of weight zero to each sum. They change nothing until `tune` gives them weight."""
    sums = filter(is_sum, _formulas(source))
    formulas = [node for node in sums if isinstance(source.parent[node], ast.stmt)]
    names = _quantities(source, formulas[0]) if formulas else []
    if not names:
        return None
    drawn = (_random_term(rng, names) for _ in range(rng.randint(1, 3)))
    terms = [term for term in dict.fromkeys(drawn) if term not in source.text(formulas[0])]
    code = source.code
    for formula in reversed(formulas):
        if source.scope(formula) is source.scope(formulas[0]):
            end = source.span(formula)[1]
            code = code[:end] + "".join(f" + 0.0 * {term}" for term in terms) + code[end:]
    return Proposal(code, f"room for {', '.join(terms)}") if terms else None


def _random_term(rng: random.Random, names: list[str]) -> str:
    a = rng.choice(names)
    b = rng.choice(names)
    return rng.choice(_TERMS).format(a=a, b=b)


def _round_constants(source: Source, rng: random.Random) -> Proposal | None:
    constants = find_constants(source.code)
    digits = rng.choice((1, 2, 2, 3))
    values = [float(f"{constant.value:.{digits}g}") for constant in constants]
    name = "rounded to 1 digit" if digits == 1 else f"rounded to {digits} digits"
    return Proposal(rewrite(source.code, constants, values), name)


def _add_branch(source: Source, rng: random.Random) -> Proposal | None:
    site = _random_formula(source, rng)
    if site is None:
        return None
    formula, names = site
    test = f"{rng.choice(names)} {rng.choice('<>')} {_random_number(rng, 0.5)}"
    change = f"{_random_number(rng, 1.0)} * {rng.choice(names)} {_random_signed(rng)}"
    code = source.replace(formula, f"{source.text(formula)} + ({change} if {test} else 0)")
    return Proposal(code, f"branch on {test}")


def _drop_term(source: Source, rng: random.Random) -> Proposal | None:
    sums = [n for n in source.editable if is_sum(n) and not _is_structural(source, n)]
    if not sums:
        return None
    node = rng.choice(sums)
    assert isinstance(node, ast.BinOp)
    code = source.replace(node, source.text(node.left))
    return Proposal(code, f"dropped {_short_text(node.right)}")


def _swap_operator(source: Source, rng: random.Random) -> Proposal | None:
    sites: list[tuple[ast.expr, ast.expr, ast.AST]] = []
    for node in source.editable:
        match node:
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                if type(op) in _SYMBOLS and not _is_structural(source, node):
                    sites.append((left, right, op))
            case ast.BoolOp(op, [left, right]):
                sites.append((left, right, op))
    if not sites:
        return None
    left, right, operator = rng.choice(sites)
    old = _SYMBOLS[type(operator)]
    start = source.span(left)[1]
    end = source.span(right)[0]
    between = source.code[start:end].replace(old, _SWAPS[old], 1)
    code = source.code[:start] + between + source.code[end:]
    return Proposal(code, f"{_SWAPS[old]} for {old} before {_short_text(right)}")


def _swap_variable(source: Source, rng: random.Random) -> Proposal | None:
    operands = [node for node in source.editable if _is_operand(source, node)]
    if not operands:
        return None
    node = rng.choice(operands)
    assert isinstance(node, ast.expr)
    others = [name for name in _quantities(source, node) if name != source.text(node)]
    if not others:
        return None
    name = rng.choice(others)
    return Proposal(source.replace(node, name), f"{name} for {_short_text(node)}")


def _perturb_constant(source: Source, rng: random.Random) -> Proposal | None:
    constants = find_constants(source.code)
    if not constants:
        return None
    constant = rng.choice(constants)
    step = max(abs(constant.value) * rng.choice((0.1, 0.5, 1.5)), constant.is_whole) or 1.0
    value = float(rounded(rng.gauss(constant.value, step), step / 10))
    shown = round(value) if constant.is_whole else value
    return Proposal(rewrite(source.code, [constant], [value]), f"{shown:g} for {constant.value:g}")


def _perturb_all_constants(source: Source, rng: random.Random) -> Proposal | None:
    constants = find_constants(source.code)
    scale = rng.choice((0.1, 0.3, 1.0))
    steps = [scale * (abs(constant.value) or 1.0) for constant in constants]
    drawn = [rng.gauss(each.value, step) for each, step in zip(constants, steps, strict=True)]
    values = rounded(drawn, [step / 10 for step in steps]).tolist()
    return Proposal(rewrite(source.code, constants, values), f"shook constants by {scale:.0%}")


_MUTATIONS: dict[Callable[[Source, random.Random], Proposal | None], float] = {
    _add_zero_terms: 3,
    _add_term: 2,
    _round_constants: 0.5,
    _add_branch: 1,
    _drop_term: 1.5,
    _swap_operator: 1,
    _swap_variable: 1,
    _perturb_constant: 2,
    _perturb_all_constants: 1.5,
}


def _random_number(rng: random.Random, spread: float) -> float:
    return round(rng.gauss(0, spread), 2) + 0.0


def _random_signed(rng: random.Random) -> str:
    number = _random_number(rng, rng.choice((0.2, 1.0)))
    return f"{'-' if number < 0 else '+'} {abs(number)}"


def _short_text(node: ast.expr) -> str:
    text = ast.unparse(node)
    return text if len(text) <= 24 else text[:23] + "…"


def _is_arithmetic(node: ast.AST) -> bool:
    return isinstance(node, ast.BinOp) and isinstance(node.op, _ARITHMETIC)


def _is_structural(source: Source, node: ast.AST) -> bool:
    """Says whether a node is in an index or a loop's bounds, where a change only breaks things."""
    for parent in source.ancestors(node):
        if isinstance(parent, ast.Subscript | ast.While | ast.For | ast.comprehension):
            return True
        if isinstance(parent, ast.stmt):
            break
    return False


def _is_operand(source: Source, node: ast.AST) -> bool:
    """Says whether a node is a variable, or an element of one, used in arithmetic or a test."""
    is_element = isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant)
    if not (isinstance(node, ast.Name) or is_element):
        return False
    parent = source.parent[node]
    is_compared = isinstance(parent, ast.Compare) and type(parent.ops[0]) in _SYMBOLS
    return (_is_arithmetic(parent) or is_compared) and not _is_structural(source, node)


def _quantities(source: Source, site: ast.expr) -> list[str]:
    """Lists the numbers that have a value at `site`: operands, and unpacked names."""
    found = []
    statement = next(up for up in source.ancestors(site) if isinstance(up, ast.stmt))
    for node in ast.walk(source.scope(site)):
        if isinstance(node, ast.expr) and node.lineno <= (statement.end_lineno or 0):
            parent = source.parent[node]
            unpacked = isinstance(parent, ast.Tuple) and isinstance(parent.ctx, ast.Store)
            is_name = unpacked and isinstance(node, ast.Name) and node.lineno < statement.lineno
            if is_name or _is_operand(source, node):
                found.append(source.text(node))
    return sorted(set(found) - {"_"})


def _formulas(source: Source) -> list[ast.expr]:
    """Lists the whole arithmetic expressions, to which a term can be added."""
    formulas = []
    for node in source.editable:
        parent = source.parent[node]
        if isinstance(node, ast.expr) and not isinstance(parent, ast.BinOp | ast.UnaryOp):
            is_compared = isinstance(parent, ast.Compare) and _is_operand(source, node)
            if is_compared or (_is_arithmetic(node) and not _is_structural(source, node)):
                formulas.append(node)
    return formulas


def _random_formula(source: Source, rng: random.Random) -> tuple[ast.expr, list[str]] | None:
    """Draws one formula, and lists the numbers that it could use."""
    formulas = _formulas(source)
    if not formulas:
        return None
    formula = rng.choice(formulas)
    names = _quantities(source, formula)
    return (formula, names) if names else None
