"""Checks the decisions that follow a policy's search, on events with known scores and times."""

import random
from pathlib import Path

import msgspec
import pytest

from rsi_engine.config.spec import Budget
from rsi_engine.judging import confirming
from rsi_engine.runs import events
from rsi_engine.runs.storage.derived_files import DerivedFiles
from rsi_engine.runs.storage.reader import read_state
from rsi_engine.runs.storage.run_folder import RunFolder
from rsi_engine.simplifying import steps
from support import stored


@pytest.fixture
async def state():
    return await read_state(stored.unpack("short", "3"))


def log(state, event):
    state.apply(msgspec.structs.replace(event, time=state.clock.updated))


def shorten(state, rng, loss_for_each_number, noise):
    """Plays the steps on a policy of 40 numbers, and returns each offer with its true loss."""

    def scores(numbers, count):
        mean = -loss_for_each_number * (40 - numbers)
        return tuple(rng.gauss(mean, noise) for _ in range(count))

    plan = {"candidate": state.best.id, "numbers": 40, "episodes": 900}
    log(state, events.Shortening(**plan, no_loss=2.0, small_loss=5.0))
    trials = state.shortening.trials
    while step := steps.next_step(state):
        if isinstance(step, steps.Trial):
            numbers = trials[step.parent].numbers if trials else 40
            if step.change == "drop":
                numbers -= step.amount
            made = {"change": step.change, "parent": step.parent, "numbers": numbers}
            made |= {"cuts": (1,), "code": "x" * numbers, "scores": scores(numbers, 8)}
            log(state, events.Shortened(**made, episodes=30))
        elif isinstance(step, steps.Test):
            tested = scores(trials[step.trial].numbers, step.pairs)
            log(state, events.Compared(trial=step.trial, scores=tested, episodes=step.pairs))
        else:
            numbers = trials[step.trial].numbers
            log(
                state,
                events.Offered(name=step.name, code="", numbers=numbers, max_loss=step.max_loss),
            )
    return [(offer, loss_for_each_number * (40 - offer.numbers)) for offer in state.offers]


def test_small_losses_do_not_add_up_past_the_bound(state):
    rng = random.Random(0)
    runs = [shorten(state, rng, loss_for_each_number=0.15, noise=4.0) for _ in range(100)]
    assert sum(map(bool, runs)) > 25
    assert sum(any(loss > offer.max_loss for offer, loss in run) for run in runs) <= 5
    limits = {"short": 2.0, "shortest": 5.0}
    assert all(offer.max_loss <= limits[offer.name] for run in runs for offer, _ in run)


def test_nothing_is_offered_if_every_number_is_needed(state):
    assert not shorten(state, random.Random(0), loss_for_each_number=50.0, noise=1.0)


def lead(state, steps_each, seconds_per_step):
    """Lets the search go on, with a new leader whose episodes are this long and this slow."""
    id = f"c{len(state.candidates)}"
    score = state.leader.score + 1
    count = len(state.search_seeds)
    cost = {"episodes": count, "steps": count * steps_each}
    cost["seconds"] = cost["steps"] * seconds_per_step
    log(state, events.Asked(candidate=id, operator="tune"))
    log(state, events.Written(candidate=id, code="", **cost))
    log(
        state,
        events.Scored(candidate=id, score=score, scores=(score,) * count, fingerprint=id, **cost),
    )


@pytest.mark.parametrize("is_same", [True, False])
def test_short_programs_last_for_as_long_as_their_winner(state, is_same):
    files = DerivedFiles(RunFolder(Path("runs/short").absolute()), state)
    verdict = state.confirmation.verdict
    lead(state, 20, 1e-4)
    files.update([])
    assert not Path("runs/short/short.py").exists()
    winner = verdict.candidate if is_same else state.leader.id
    log(state, events.Confirming(reason="it is over", evaluations=30))
    log(state, events.Picked(candidate=winner))
    log(state, msgspec.structs.replace(verdict, candidate=winner))
    files.update([])
    assert Path("runs/short/short.py").exists() == is_same


def test_the_time_that_is_kept_follows_longer_episodes_and_a_busier_machine(state):
    state.budget = Budget(minutes=2)
    searched = []
    for steps_each, seconds_per_step in [(20, 1e-4), (1000, 1e-4), (1000, 2e-4), (1000, 1e-2)]:
        lead(state, steps_each, seconds_per_step)
        searched.append(state.search_budget().minutes)
    assert searched == sorted(set(searched), reverse=True)
    assert searched[-1] == pytest.approx(1), "the search keeps half"


def test_a_verdict_gets_its_seeds_though_the_time_has_run_out(state):
    state.budget = Budget(minutes=1e-3)
    state.spec = msgspec.structs.replace(state.spec, confirm=None)
    lead(state, 1000, 1e-2)
    log(state, confirming.next_step(state, None, "it is over", state.clock.updated))
    assert state.planned_pairs() >= 15
