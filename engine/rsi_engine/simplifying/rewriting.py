"""Rewrites a policy in ways that need no episodes: tidying, rounding and levelling its sums."""

import ast
import math
from collections import defaultdict

from rsi_engine.files.source import Source, source_of
from rsi_engine.files.tidy import Edit, edited
from rsi_engine.simplifying.dead_code import without_dead_code
from rsi_engine.simplifying.zeros import fold_zeros
from rsi_engine.tuning.constants import Constant, find_constants, rewrite
from rsi_engine.tuning.terms import find_terms

_EXACT_DIGITS = 12  # It hides the rounding error of a subtraction, and nothing more.


def as_literal(constant: Constant, value: int) -> Edit:
    """Writes a whole 0 or 1 in a constant's place, which is no longer a number to tune."""
    return Edit(constant.start, constant.end, constant._replace(is_whole=True).write(value))


def cleaned(code: str) -> str:
    """Removes the weights of zero, and then whatever nothing uses."""
    zeros = [as_literal(each, 0) for each in find_constants(code) if each.value == 0]
    return without_dead_code(fold_zeros(edited(code, zeros)))


def with_digits(code: str, digits: int) -> str:
    """Rounds each of the program's numbers to so many significant digits."""
    constants = find_constants(code)
    return rewrite(code, constants, [_significant(each.value, digits) for each in constants])


def levelled(code: str) -> str:
    """Zeroes one weight of each input, among sums of which only the largest matters.

    Taking the same multiple of an input from every sum leaves the largest as it was.
    """
    source = source_of(code)
    constants = find_constants(code)
    values = [each.value for each in constants]
    for rivals in _rival_sums(source):
        places = defaultdict[str, dict[ast.AST, int]](dict)
        for place, term in find_terms(source, constants).items():
            if term.total in rivals:
                factor = code[slice(*term.factor)] if term.factor else ""
                places[factor][term.total] = place
        for by_sum in places.values():
            if len(by_sum) == len(rivals):
                level = _level([values[place] for place in by_sum.values()])
                for place in by_sum.values():
                    values[place] = _significant(values[place] - level, _EXACT_DIGITS)
    return rewrite(code, constants, values)


def _level(weights: list[float]) -> float:
    """Picks the weight that has others closest to it, since those are then cheap to drop."""
    return min(weights, key=lambda level: sum(math.sqrt(abs(each - level)) for each in weights))


def _rival_sums(source: Source) -> list[set[ast.AST]]:
    """Finds lists of variables that are each set once, and read only there, to take a maximum."""
    uses = defaultdict[str, list[ast.Name]](list)
    for node in source.parent:
        if isinstance(node, ast.Name):
            uses[node.id].append(node)
    found = []
    for node in source.parent:
        if isinstance(node, ast.List | ast.Tuple) and isinstance(node.ctx, ast.Load):
            members = node.elts
        elif isinstance(node, ast.Dict):
            members = node.values
        else:
            continue
        sums = {_only_value(source, uses.get(ast.unparse(each), [])) for each in members}
        rivals = {each for each in sums if each}
        if len(rivals) == len(members) > 1 and _takes_largest(source.scope(node)):
            found.append(rivals)
    return found


def _only_value(source: Source, uses: list[ast.Name]) -> ast.AST | None:
    """Returns what a variable is set to, if it is set once and read once."""
    if len(uses) != 2:
        return None
    for use in uses:
        parent = source.parent[use]
        if isinstance(parent, ast.Assign) and parent.targets == [use]:
            return parent.value
    return None


def _takes_largest(scope: ast.AST) -> bool:
    for node in ast.walk(scope):
        match node:
            case ast.Attribute(attr="argmax"):
                return True
            case ast.Call(ast.Attribute(attr="index"), [ast.Call(ast.Name("max"))]):
                return True
            case ast.Call(ast.Name("max"), keywords=[ast.keyword("key")]):
                return True
    return False


def _significant(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")
