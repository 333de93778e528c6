"""Defines the `splice` operator, which joins two programs' expressions or two patches' hunks."""

import ast
import builtins
import itertools
from collections import Counter
from typing import NamedTuple

import msgspec

from rsi_engine.files.file_set import FileSet
from rsi_engine.files.patches import Hunk, hunks_of
from rsi_engine.files.repository.patched import PatchedSnapshot
from rsi_engine.files.source import Source, source_of
from rsi_engine.proposing.operators.base import NoProposal, Operator, OperatorContext, Proposal
from rsi_engine.proposing.request import ProposalRequest
from rsi_engine.runs import events
from rsi_engine.runs.state.candidates import START, Candidate
from rsi_engine.runs.state.search_state import SearchState

_ALL_TRIED = "every splice of these parents has been tried"


class _Place(NamedTuple):
    """Identifies an expression in a way that holds for related programs."""

    scope: str
    role: str  # The variable that it is assigned to, or `return`, `if` or `rows`.
    position: int


class Splice(Operator):
    """Brings parts of the second parent into the first."""

    parent_count = 2
    stops_if_behind_parent = True

    async def propose(self, context: OperatorContext) -> Proposal:
        files = context.task.file_set(str(context.parents[0].code))
        if isinstance(files, PatchedSnapshot):
            return _with_hunks(files, context)
        return _with_expressions(files, context)

    def substitute(self, request: ProposalRequest, state: SearchState) -> str | None:
        if not state.task.repository:
            return super().substitute(request, state)
        if _complementary_patches(request, state):
            return None
        return "edit" if state.spec.models.proposers else "tune"

    def adjust(
        self, order: events.Asked, request: ProposalRequest, state: SearchState
    ) -> events.Asked:
        if not state.task.repository:
            return order
        return msgspec.structs.replace(order, parents=_complementary_patches(request, state))


def _with_hunks(files: PatchedSnapshot, context: OperatorContext) -> Proposal:
    """Adds the second parent's hunks that change other lines: all at first, and then only some."""
    ours, theirs = context.parents
    offered = _new_hunks(ours, theirs)
    name = f"{ours.name} + {theirs.name}"[:60]
    description = f"{ours.description} {theirs.description}".strip()[:400]
    attempts = itertools.count()

    def attempt() -> Proposal:
        is_first = next(attempts) == 0
        size = len(offered) if is_first else context.rng.randint(1, len(offered))
        hunks = [*hunks_of(files.code), *context.rng.sample(offered, size)]
        return Proposal(files.with_only(hunks).code, name, description)

    return context.first_new(attempt, otherwise=_ALL_TRIED)


def _complementary_patches(request: ProposalRequest, state: SearchState) -> tuple[str, ...]:
    """Finds two parents that each beat the start with something that the other lacks."""
    parents = [state.candidates[id] for id in request.parents]
    gainers = [each for each in parents if each.estimate > state.candidates[START].estimate]
    for ours, theirs in itertools.combinations(gainers, 2):
        is_allowed = not request.keeps_parent or ours.id == request.parents[0]
        is_tried = any(
            child.order.operator == "splice" and set(child.order.parents) == {ours.id, theirs.id}
            for child in (*ours.children, *theirs.children)
        )
        if is_allowed and not is_tried and _new_hunks(ours, theirs) and _new_hunks(theirs, ours):
            return ours.id, theirs.id
    return ()


def _new_hunks(ours: Candidate, theirs: Candidate) -> list[Hunk]:
    own = hunks_of(str(ours.code))
    return [hunk for hunk in hunks_of(str(theirs.code)) if not any(map(hunk.overlaps, own))]


def _with_expressions(files: FileSet, context: OperatorContext) -> Proposal:
    """Replaces some expressions of a Python program with their counterparts in another."""
    donor = context.parents[1]
    ours = source_of(files.code)
    theirs = source_of(str(donor.code))
    known = _defined_names(ours)
    our_parts = _parts(ours)
    their_parts = _parts(theirs)
    places = [
        place
        for place, part in their_parts.items()
        if place in our_parts
        and ours.text(our_parts[place]) != theirs.text(part)
        and _free_names(part) <= known
    ]
    if not places:
        raise NoProposal("the parents have no parts to exchange")

    def attempt() -> Proposal:
        taken = context.rng.sample(places, context.rng.randint(1, max(1, len(places) - 1)))
        texts = {our_parts[place]: theirs.text(their_parts[place]) for place in taken}
        roles = ", ".join(sorted({place.role for place in taken}))
        name = f"{roles[:30]} from {donor.id}"
        return Proposal(_replaced(ours, texts), name, f"takes {roles[:200]} from {donor.id}")

    return context.first_new(attempt, otherwise=_ALL_TRIED)


def _replaced(source: Source, texts: dict[ast.expr, str]) -> str:
    """Replaces expressions from the end, so that each edit leaves the others where they were."""
    code = source.code
    reached = len(code)
    for part in sorted(texts, key=source.span, reverse=True):
        start, end = source.span(part)
        if end > reached:  # It holds one that has been replaced.
            continue
        text = texts[part]
        if "\n" in text and "\n" not in source.text(part):
            text = f"({text})"
        code = code[:start] + text + code[end:]
        reached = start
    return code


def _parts(source: Source) -> dict[_Place, ast.expr]:
    """Finds what can be exchanged: assigned and returned values, conditions and table rows."""
    parts: dict[_Place, ast.expr] = {}
    counts = Counter[tuple[str, str]]()
    for node in source.editable:
        match node:
            case ast.Assign([target], part) | ast.AugAssign(target, _, part):
                role = source.text(target)
            case ast.Return(value=ast.expr() as part):
                role = "return"
            case ast.If(test=part):
                role = "if"
            case ast.List() if isinstance(source.parent[node], ast.List):
                role = "rows"
                part = node
            case _:
                continue
        kind = (getattr(source.scope(node), "name", ""), role)
        parts[_Place(*kind, counts[kind])] = part
        counts[kind] += 1
    return parts


def _defined_names(source: Source) -> set[str]:
    names = set(dir(builtins))
    for node in source.parent:
        match node:
            case ast.Name(id=name) | ast.arg(arg=name) | ast.FunctionDef(name=name):
                names.add(name)
            case ast.Attribute(value=ast.Name(id="self"), attr=name):
                names.add(name)
            case ast.alias(name=module, asname=alias):
                names.add(alias or module.partition(".")[0])
    return names


def _free_names(part: ast.expr) -> set[str]:
    used = set()
    bound = set()
    for node in ast.walk(part):
        match node:
            case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name):
                bound.add(name)
            case ast.Name(id=name) | ast.Attribute(value=ast.Name(id="self"), attr=name):
                used.add(name)
    return used - bound
