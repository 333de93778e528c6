"""Implements independent sampling, the baseline that shows whether evolution helped.

The parent of every proposal is the starting program, so no result affects a later proposal.

With `--idea`, it writes one program for each idea, or goes round them until `--proposals`.
"""

import random
from typing import Annotated

from msgspec import Struct, structs

from rsi_engine.config.options import About
from rsi_engine.config.spec import Budget, Spec
from rsi_engine.proposing.request import ProposalRequest
from rsi_engine.runs.state.candidates import START
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.search.algorithms.base import Move, Search
from rsi_engine.util.errors import UsageError

_IDEA_HELP = "Write one program for this idea."


class SampleSettings(Struct, frozen=True, kw_only=True):
    """Holds the flags of `--search sample`."""

    ideas: Annotated[tuple[str, ...], About(_IDEA_HELP, "TEXT", repeatable=True, flag="idea")] = ()


class Sampling(Search[SampleSettings]):
    """Asks for each program from scratch, taking the user's ideas in turn if there are any."""

    Settings = SampleSettings
    takes_tactics = False  # It is the baseline, which learns nothing from its scores.

    @classmethod
    def budget(cls, settings: SampleSettings, given: Budget) -> Budget:
        """Makes the default budget one proposal for each idea, if there are ideas."""
        if settings.ideas and given.proposals is None:
            return structs.replace(given, proposals=len(settings.ideas))
        return super().budget(settings, given)

    @classmethod
    def check(cls, settings: SampleSettings, spec: Spec, *, names_free_operators: bool) -> None:
        """Refuses `--idea` unless a model will write every program."""
        if settings.ideas and not spec.models.proposers:
            raise UsageError("--idea needs a model to write it. Add --model NAME.")
        if settings.ideas and names_free_operators:
            raise UsageError("A free operator cannot follow an --idea. Leave out --operators.")

    def ask(self, state: SearchState, rng: random.Random) -> Move:
        ideas = self.settings.ideas
        idea = None
        if ideas:
            idea = ideas[state.proposals % len(ideas)]
        return ProposalRequest(
            parents=(START,),
            with_model={"new": 1},
            free={"mutate": 1},
            group=idea,
            guidance=f"Build it on this idea: {idea}" if idea else "",
            keeps_parent=True,
        )
