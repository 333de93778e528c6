"""Defines the `mutate` operator, which makes one small random change to a Python file."""

import bisect
import contextlib
import itertools
import random

from rsi_engine.files.file_set import FileSet, OneFile
from rsi_engine.files.parsing import InvalidProgram, editable_spans
from rsi_engine.files.sections import sections
from rsi_engine.files.source import source_of
from rsi_engine.proposing.operators.base import NoProposal, Operator, OperatorContext, Proposal
from rsi_engine.proposing.operators.mutations import mutated


class Mutate(Operator):
    """Adds, drops or swaps a term, a branch, an operator or a variable, or changes constants."""

    stops_if_behind_parent = True

    async def propose(self, context: OperatorContext) -> Proposal:
        files = context.task.file_set(str(context.parents[0].code))
        return context.first_new(
            lambda: _mutated_files(files, context.rng), otherwise="found nothing new to change"
        )


def _mutated_files(files: FileSet, rng: random.Random) -> Proposal | None:
    if isinstance(files, OneFile):
        return mutated_program(files.text, rng)
    paths = [path for path in files.editable if path.endswith(".py")]
    if not paths:
        raise NoProposal("no Python file may change")
    path = rng.choice(paths)
    # Tidying would put changes in the patch that have nothing to do with the mutation.
    child = mutated(source_of(files.read(path) or ""), rng, tidies=False)
    if child is None:
        return None
    return Proposal(files.edited({path: child.code}).code, f"{path}: {child.name}")


def mutated_program(code: str, rng: random.Random) -> Proposal | None:
    """Mutates a program or, if it is long, one section, so that the rest is not parsed again."""
    parts = sections(code)
    if len(parts) > 1:
        with contextlib.suppress(InvalidProgram):
            number = _random_section(code, parts, rng)
            if number is not None:
                return _with_mutated_section(parts, number, rng)
    return mutated(source_of(code), rng)


def _random_section(code: str, parts: list[str], rng: random.Random) -> int | None:
    """Draws an editable place, and returns its section if that can be mutated on its own."""
    spans = editable_spans(code)
    [(low, high)] = rng.choices(spans, [end - start + 1 for start, end in spans])
    edges = [0, *itertools.accumulate(map(len, parts))]
    number = min(bisect.bisect(edges, rng.uniform(low, high)), len(parts)) - 1
    start, end = edges[number : number + 2]
    is_inside_block = low <= start and end <= high
    holds_block = start < low and high < end
    return number if is_inside_block or holds_block else None


def _with_mutated_section(parts: list[str], number: int, rng: random.Random) -> Proposal | None:
    source_of(parts[max(number - 1, 0)])  # It fails if this section begins inside a string.
    above = "".join(parts[:number])
    child = mutated(source_of(parts[number]), rng, lines_above=above.count("\n"))
    if child is None:
        return None
    return child._replace(code="".join([above, child.code, *parts[number + 1 :]]))
