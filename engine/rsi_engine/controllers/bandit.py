"""Who picks the operator, and the model, for a search's slot."""

import dataclasses
import math
import random
from collections.abc import Callable, Collection, Mapping

from rsi_engine.config.spec import MODEL_OPERATORS
from rsi_engine.core import commands, events
from rsi_engine.core.candidates import Usage, rank_key
from rsi_engine.core.randomness import stream
from rsi_engine.core.state import State
from rsi_engine.searches.base import ProposalRequest

_PARENTS = {"new": 0, "remix": 3, "splice": 2}
_WITH_ONE_PARENT = {"remix": "edit", "splice": "mutate"}
_EXPLORATION = 0.5
_SLOTS_A_LINE = 4


Adviser = Callable[[State, Collection[str]], dict[str, float]]
"""Gives a value to each of these operators. The highest is taken; infinity means untried."""


def place_order(
    state: State, slot: ProposalRequest, adviser: Adviser | None = None
) -> events.Asked | None:
    """None if the slot must wait for its line of tuning. With no adviser, the shares decide."""
    rng, id = stream(state, "control", state.moves), f"c{len(state.candidates)}"
    if request := next(iter(state.requests), None):
        mates = (parent for parent in slot.parents if parent != request.parent)
        slot = dataclasses.replace(slot, parents=(request.parent, *mates), keeps_parent=True)
    if isinstance(request, commands.Submit):
        return events.Asked(
            candidate=id,
            operator="user",
            parents=slot.parents[:1],
            group=slot.group,
            generation=slot.generation,
            requested=True,
        )
    shares = _shares(state, slot)
    name = _line_name(state, slot)
    line = state.lines.get(name)
    is_busy = line is not None and line.tip.status == "pending"
    if is_busy and state.spec.models.names and len(shares) > 1:  # A model need not wait for it.
        shares.pop("tune", None)
    if values := adviser(state, shares) if adviser else {}:
        operator = _top(values, rng)
    else:
        [operator] = rng.choices(list(shares), list(shares.values()))
    uses_model = operator in MODEL_OPERATORS
    parents = slot.parents[: _PARENTS.get(operator, 1)]
    if operator == "tune" and line:
        if is_busy:
            return None
        parents = (line.tip.id,)
    elif operator == "tune" and not (slot.keeps_parent or state.spec.models.names):
        # A line may outlast many generations, so the search's table is stale by its end.
        rivals = state.groups.get(slot.group, []) if slot.group else [state.best]
        parents = (min(filter(None, [state.candidates[parents[0]], *rivals]), key=rank_key).id,)
    return events.Asked(
        candidate=id,
        operator=operator,
        parents=parents,
        inspirations=tuple(id for id in slot.inspirations if id not in parents and uses_model),
        model=choose_model(state, rng) if uses_model else None,
        group=slot.group,
        line=name if operator == "tune" else None,
        generation=slot.generation,
        guidance=slot.guidance if uses_model else "",
        show_seeds=slot.show_seeds,
        unlike=slot.unlike if uses_model else (),
        max_similarity=slot.max_similarity if uses_model else None,
        values={name: round(value, 4) for name, value in values.items() if value < math.inf},
        requested=request is not None,
    )


def _line_name(state: State, slot: ProposalRequest) -> str:
    """Each of a model's programs has a line. With no model, depth beats breadth: a group shares."""
    parent = state.candidates[slot.parents[0]]
    if slot.keeps_parent:
        line = state.lines.get(own := parent.order.line or "")
        return own if line and line.tip is parent else f"c{len(state.candidates)}"
    if state.spec.models.names:
        return parent.order.line or parent.id
    lanes = max(1, (state.sandbox.slots if state.sandbox else 1) // _SLOTS_A_LINE)
    return f"{slot.group or 'line'} {state.moves % lanes + 1}"


def _shares(state: State, slot: ProposalRequest) -> dict[str, float]:
    wanted = state.spec.operators or (slot.with_model if state.spec.models.names else slot.free)
    shares: dict[str, float] = {}
    for name, share in wanted.items():
        if name not in MODEL_OPERATORS and state.task.language != "python":
            continue
        usable = _WITH_ONE_PARENT.get(name, name) if len(slot.parents) < 2 else name
        if usable == "new" and state.requests:  # The user has asked for a child.
            usable = "edit"
        if usable == "edit" and state.task.prefers_rewrites and not state.spec.operators:
            usable = "rewrite"
        shares[usable] = shares.get(usable, 0.0) + share
    return shares


def bandit(state: State, operators: Collection[str]) -> dict[str, float]:
    """UCB on gain per cost. Cost is the share of the run's steps plus the share of its tokens."""
    total = state.total

    def cost(usage: Usage) -> float:
        return usage.steps / max(total.steps, 1) + usage.tokens / max(total.tokens, 1)

    usages = {name: state.by_operator.get(name) or Usage() for name in operators}
    # An operator that only ever makes duplicates costs no steps, yet it is not free.
    floor = 0.1 / max(total.asked, 1)
    rates = {name: u.gain / max(cost(u), floor * u.asked, floor) for name, u in usages.items()}
    return _upper_bounds(rates, usages)


def choose_model(state: State, rng: random.Random) -> str:
    """UCB on the gain over the better of parent and start, untried models first."""
    usages = {name: state.by_model.get(name) or Usage() for name in state.spec.models.names}
    rates = {name: usage.gain / max(usage.settled, 1) for name, usage in usages.items()}
    return _top(_upper_bounds(rates, usages), rng)


def _upper_bounds(rates: Mapping[str, float], usages: Mapping[str, Usage]) -> dict[str, float]:
    """Rates are scaled by the best of them, so that a task's units do not matter."""
    scale = max(rates.values()) or 1.0
    log_tries = math.log(max(sum(usage.asked for usage in usages.values()), 1))
    return {
        name: rates[name] / scale + _EXPLORATION * math.sqrt(2 * log_tries / usage.asked)
        if usage.asked
        else math.inf
        for name, usage in usages.items()
    }


def _top(values: Mapping[str, float], rng: random.Random) -> str:
    highest = max(values.values())
    return rng.choice([name for name, value in values.items() if value == highest])
