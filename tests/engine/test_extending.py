"""Checks that one class and one entry in a registry add an operator, search, controller or task."""

import sys
from pathlib import Path

import pytest
from msgspec import Struct

import rsi_engine
from rsi_engine.config.task import TaskSpec
from rsi_engine.proposing.operators.base import Operator, Proposal
from rsi_engine.proposing.operators.registry import OPERATORS
from rsi_engine.proposing.request import ProposalRequest
from rsi_engine.search.algorithms.base import Search
from rsi_engine.search.algorithms.registry import SEARCHES
from rsi_engine.search.controllers.base import Choice, Controller
from rsi_engine.search.controllers.registry import CONTROLLERS
from rsi_engine.tasks.base import FOLDER_DEFAULTS, LoadedTask, Task
from rsi_engine.tasks.registry import TASK_KINDS
from support import inprocess
from support.cli import write

CONTRIBUTING = Path(__file__).parents[2] / "CONTRIBUTING.md"


async def test_the_operator_in_the_contributing_page_works(hill, monkeypatch):
    example = CONTRIBUTING.read_text().partition("```python\n")[2].partition("```")[0]
    write("plugins", double_py=example)
    monkeypatch.syspath_prepend("plugins")
    monkeypatch.setitem(OPERATORS, "double", "double:Double")
    state = await inprocess.run(hill, operators="double", proposals=3, concurrency=1)
    assert state.best.order.operator == "double" and "2.0" in state.best.code


class Careless(Operator):
    parent_count = 2
    states = ()

    async def propose(self, context):
        first, second = context.parents
        return Proposal(f"{first.code}X = {context.candidate.number}\n", second.id, "", {1: (2,)})

    def tell(self, event, state):
        if getattr(event, "operator_state", None):
            Careless.states += (event.operator_state,)


async def test_an_operator_gets_its_parents_and_plain_state_and_cannot_leave_the_block(
    hill, monkeypatch
):
    code = (hill / "program.py").read_text()
    write(hill, program_py=f"# EVOLVE-BLOCK-START\n{code}# EVOLVE-BLOCK-END\n")
    monkeypatch.setitem(OPERATORS, "careless", "added:Careless")
    monkeypatch.setitem(sys.modules, "added", sys.modules[__name__])
    state = await inprocess.run(
        hill, operators="careless", population=3, proposals=6, concurrency=1
    )
    assert [each.order.operator for each in state.candidates.values()][3:5] == [
        "mutate",
        "careless",
    ]
    assert Careless.states == ({"1": [2]},) * 3
    assert ["outside the EVOLVE-BLOCK" in each.error for each in state.candidates.failed] == [
        True
    ] * 3


class NoSettings(Struct):
    pass


class FromTheBest(Search):
    Settings = NoSettings

    def ask(self, state, rng):
        return ProposalRequest(parents=(state.best.id,), with_model={"edit": 1})


class LastOperator(Controller):
    def choose(self, state, shares, rng):
        return Choice([*shares][-1], {})


async def test_a_new_search_and_a_new_controller_drive_a_run(hill, monkeypatch):
    monkeypatch.setitem(SEARCHES, "greedy", FromTheBest)
    monkeypatch.setitem(CONTROLLERS, "last", "added:LastOperator")
    monkeypatch.setitem(sys.modules, "added", sys.modules[__name__])
    state = await inprocess.run(
        hill, search="greedy", controller="last", proposals=20, concurrency=1
    )
    assert set(state.usage.by_operator) == {"start", "mutate"}
    assert all(state.candidates.first_parent(each).was_best for each in state.candidates.values())
    assert len(state.leaders.history) > 2


class GuessTask(Task):
    @classmethod
    def recognises(cls, folder):
        return (folder / "secret.txt").exists()

    @classmethod
    def load(cls, source, config):
        secret = Path(source, "secret.txt").read_text()
        scorer = f"def evaluate(program, seed):\n    return -abs(program.guess() - {secret})"
        task = TaskSpec(name="guess", kind="guess", program="def guess():\n    return 1.0\n")
        return LoadedTask(task, {"evaluate.py": scorer.encode()}, FOLDER_DEFAULTS)


@pytest.mark.filterwarnings("ignore:In this local sandbox")
async def test_a_new_kind_of_task_is_recognised_and_scored_in_a_real_sandbox(monkeypatch):
    monkeypatch.setitem(TASK_KINDS, "guess", GuessTask)
    folder = write("game", secret_txt="4")
    assert (await rsi_engine.evaluate(folder, sandbox="local")).score == -3
