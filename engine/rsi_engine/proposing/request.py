"""Defines the request for a new candidate, which a search makes and an operator serves."""

from collections.abc import Mapping
from dataclasses import dataclass, field

FREE_SHARES = {"tune": 0.5, "mutate": 0.35, "splice": 0.15, "solve": 1.5}


@dataclass(frozen=True, kw_only=True)
class ProposalRequest:
    """Asks for one new candidate. The operator takes as many of the first `parents` as it needs.

    `with_model` and `free` are the operators' default weights in runs with and without a model.
    The other fields are copied to the `Asked` event, which explains them.
    """

    parents: tuple[str, ...]
    with_model: Mapping[str, float]
    free: Mapping[str, float] = field(default_factory=lambda: FREE_SHARES)
    inspirations: tuple[str, ...] = ()
    group: str | None = None
    generation: int | None = None
    guidance: str = ""
    show_seeds: bool = True
    unlike: tuple[str, ...] = ()
    max_similarity: float | None = None
    keeps_parent: bool = False  # If true, the operator may not swap the parent for a better one.
