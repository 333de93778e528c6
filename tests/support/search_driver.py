"""Drives a search by hand in tests, with no loop and no I/O, so that they choose each score."""

import pkgutil
import random

import msgspec

from rsi_engine.launching.planning import make_plan
from rsi_engine.proposing.request import ProposalRequest
from rsi_engine.runs import events
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.search.controllers.registry import CONTROLLERS
from rsi_engine.search.strategy import Strategy


class SearchDriver:
    def __init__(self, search, *, start=(0.0,), has_model=True, **options):
        model = {"model": "ollama/x"} if has_model else {}
        plan = make_plan(
            "CartPole-v1", {"search": search, "seeds": range(len(start))} | model | options
        )
        first = events.Started(seq=1, id="driver", spec=plan.spec, task=plan.task)
        self.state, self._rng = SearchState(first), random.Random(0)
        self.strategy = Strategy(first, pkgutil.resolve_name(CONTROLLERS[plan.spec.controller])())
        self.search = self.strategy.search
        self.log(events.Asked(candidate="c0", operator="start"))
        self.score("c0", start)

    def log(self, event):
        event = msgspec.structs.replace(event, seq=self.state.seq + 1)
        self.state.apply(event)
        self.strategy.tell(event, self.state)

    def ask(self):
        return self.search.ask(self.state, self._rng)

    def requests(self, count=400):
        """Samples what the search might ask for next. Asking changes nothing."""
        return [self.ask() for _ in range(count)]

    def decide(self):
        """Logs the decisions that are due, and returns them."""
        made = []
        while isinstance(move := self.ask(), events.Decided):
            self.log(move)
            made.append(move)
        return made

    def order(self, group=None, parents=("c0",), operator="edit"):
        id = f"c{len(self.state.candidates)}"
        self.log(events.Asked(candidate=id, operator=operator, parents=parents, group=group))
        return id

    def score(self, id, scores, **more):
        if scores is None:
            self.log(events.Failed(candidate=id, error="no"))
        else:
            scores = scores if isinstance(scores, tuple) else (scores,)
            mean = sum(scores) / len(scores)
            self.log(events.Scored(candidate=id, score=mean, scores=scores, fingerprint=id, **more))
        return id

    def add(self, scores, group=None, parents=("c0",), **more):
        return self.score(self.order(group, parents), scores, **more)

    def fill(self, scores):
        """Answers the search's next request with a candidate that has these scores."""
        request = self.ask()
        assert isinstance(request, ProposalRequest), request
        return self.add(scores, request.group, request.parents[:1])

    def answer(self, text):
        question = self.ask()
        assert isinstance(question, events.Consulted), question
        self.log(question)
        blank = {"purpose": question.template, "model": "x", "system": "", "prompt": ""}
        self.log(events.Replied(topic=question.topic, text=text, **blank))
        return question


def first_parents(requests, group=None):
    return [request.parents[0] for request in requests if group in (None, request.group)]
