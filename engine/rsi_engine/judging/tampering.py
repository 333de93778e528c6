"""Finds the ways in which a patch can bend a measurement without touching a protected file."""

import ast
import re
from collections.abc import Iterable, Sequence

from rsi_engine.files.parsing import InvalidProgram, parse
from rsi_engine.files.patches import Hunk
from rsi_sandbox.outcomes import Observation
from rsi_sandbox.trace_protocol import CommandTrace

_INTEGER = re.compile(r"(?<![\w.])(?:0[xX][\da-fA-F_]+|\d[\d_]*)(?![\d.])")
_SETS_SEED = re.compile(
    r"(?i)(?:seed|srand|random_?state|prngkey|mt19937|newsource|default_rng)\w*"
    r"""["']?(?::\s*\w+)?\s*(?:[\s:=(,{]|default=|type=int)+(0x[\da-f_]+|\d[\d_]*)(?![\d.])"""
)


def changed_seed(
    hunks: Sequence[Hunk], start: Sequence[Observation], candidate: Sequence[Observation]
) -> str | None:
    """Says which seed a patch has swapped for another, by what its run set or else by its text."""
    before = {seed for each in start for seed in each.own_seeds}
    after = {seed for each in candidate for seed in each.own_seeds}
    for hunk in hunks:
        old = _numbers(_INTEGER, hunk.old) & (before - after)
        new = _numbers(_INTEGER, hunk.new) & (after - before)
        if not (old and new) and not hunk.path.endswith(".py"):
            named_before = _numbers(_SETS_SEED, hunk.old)
            named_after = _numbers(_SETS_SEED, hunk.new)
            old = named_before - named_after
            new = named_after - named_before
        if old and new:
            return f"it changes a seed in {hunk.path}, from {min(old)} to {min(new)}"
    return None


def changed_constants(before: str, after: str) -> list[str]:
    """Returns the names at the top of a Python file whose plain value differs in its new text."""
    old = _constants(before)
    new = _constants(after)
    return [name for name in old if name in new and new[name] != old[name]]


def changed_scoring(start: CommandTrace, candidate: CommandTrace, metric: str) -> str | None:
    """Says how a candidate's metric is printed or computed otherwise than the start's."""
    if candidate.printer is None:
        return f"it no longer prints {metric} from {start.printer}"
    assert start.printer and start.scorer
    if candidate.printer.path != start.printer.path:
        return f"it prints {metric} from {candidate.printer}, and the start from {start.printer}"
    if start.rows and candidate.rows and candidate.rows != start.rows:
        return f"{metric} is computed on {candidate.rows:,} rows, and the start's on {start.rows:,}"
    return None


def _numbers(pattern: re.Pattern[str], lines: Iterable[str]) -> set[int]:
    literals = (found.replace("_", "") for line in lines for found in pattern.findall(line))
    return {int(each, 16 if "x" in each.lower() else 10) for each in literals if len(each) < 30}


def _constants(text: str) -> dict[str, str]:
    """Returns the source of each value that is made of literals alone, such as `3 * 10**6`."""
    try:
        tree = parse(text)
    except InvalidProgram:
        return {}
    constants = {}
    for node in tree.body:
        match node:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
                if value and not any(isinstance(part, ast.Name) for part in ast.walk(value)):
                    constants[name] = ast.unparse(value)
    return constants
