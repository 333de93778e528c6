"""Checks that options and config files become a plan, and that a bad one gets a clear error."""

import re
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rsi_engine.config.budget import Used, extend
from rsi_engine.config.seeds import format_seeds, parse_seeds
from rsi_engine.config.spec import Budget
from rsi_engine.launching.planning import make_plan
from rsi_engine.launching.study_planning import plan_training
from rsi_engine.util.errors import UsageError


@given(st.lists(st.integers(0, 40), unique=True))
def test_seeds_survive_being_written(seeds):
    assert parse_seeds(format_seeds(seeds)) == tuple(seeds)


def test_seeds_take_ranges_commas_or_both():
    assert parse_seeds(" 3-5, 0,4 ,9–10,") == (3, 4, 5, 0, 9, 10)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"seeds": "4-0"}, "runs backwards"),
        ({"seeds": "0-99999999"}, "at most 10,000 seeds"),
        ({"seeds": "990-1001"}, "overlap on 1000-1001"),
        ({"minutes": "0"}, "--minutes must be a number above 0"),
        ({"minutes": "nan"}, "--minutes must be"),
        ({"target": "inf"}, "finite"),
        ({"search": "elit"}, "Did you mean elite?"),
        ({"operators": "tun"}, "Did you mean tune?"),
        ({"operators": "tune:-1"}, "at least 0"),
        ({"operators": "edit"}, "needs a model"),
        ({"islands": "3"}, "--search alphaevolve or shinka only"),
        ({"search": "sample", "idea": ["x"]}, "needs a model"),
        ({"model": ["gpt-5"]}, "names no provider"),
        ({"model": ["openai/x"]}, "Set OPENAI_API_KEY"),
        ({"model": ["x"], "base_url": "http://me:pw@localhost/v1"}, "no key"),
        ({"dollars": "1"}, "would never end"),
        ({"dollars": "1", "model": ["ollama/x"]}, "would never end"),
        (
            {"search": "sample", "idea": ["x"], "model": ["ollama/x"], "operators": "tune"},
            "cannot follow",
        ),
        ({"env_arg": ["wind"]}, "not KEY=VALUE"),
        ({"program": "absent.py"}, "Cannot read absent.py"),
        ({"data": "x.csv"}, "Only bitcoin"),
    ],
)
def test_a_bad_setting_is_named(options, words):
    with pytest.raises(UsageError, match=re.escape(words)):
        make_plan("CartPole-v1", options)


@pytest.mark.parametrize(
    ("options", "proposals"),
    [
        ({}, 1000),
        ({"minutes": 1}, None),
        ({"generations": 2}, 100),
        ({"search": "alphaevolve"}, 250),
        ({"search": "lineage"}, 500),
    ],
)
def test_a_default_budget_applies_only_when_there_is_no_other(options, proposals):
    assert make_plan("CartPole-v1", options).spec.budget.proposals == proposals


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.toml", "Max-Steps = 10\nseeds = [1, 2]\nminutes = 3\nenv_arg = {g = 2}"),
        ("a.yaml", "\ufeffmax_steps: 010\r\nseeds: 1-2\r\nminutes: 3\r\nenv-arg: [g=2]\r\n"),
    ],
)
def test_a_config_gives_options_and_flags_win(name, text):
    Path(name).write_bytes(text.encode())
    spec = make_plan("Pendulum-v1", {"config": name, "minutes": "9"}).spec
    assert (spec.evaluation.max_steps, spec.evaluation.seeds, spec.evaluation.env_args) == (
        10,
        (1, 2),
        {"g": 2},
    )
    assert spec.budget.minutes == 9


def test_a_choice_may_be_typed_in_any_case_and_with_spaces_around_it():
    assert make_plan("Pendulum-v1", {"sandbox": " Local "}).spec.evaluation.sandbox == "local"


def test_a_bad_budget_in_a_config_names_the_file():
    Path("run.toml").write_text('minutes = "n/a"')
    with pytest.raises(UsageError, match=r"In run\.toml, minutes must be a number"):
        make_plan("Pendulum-v1", {"config": "run.toml"})


def test_more_budget_lifts_spent_limits_but_never_the_one_on_dollars():
    spent = Budget(proposals=10, dollars=1, episodes=500)
    more = extend(spent, Budget(minutes=2), Used(10, 40, 3.0, 1.0), target_reached=False)
    assert more == Budget(minutes=5, dollars=1, episodes=500)


def test_training_without_torch_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(UsageError, match="-m pip install torch"):
        plan_training("CartPole-v1", {})


def test_dollars_alone_cannot_end_a_run_whose_model_is_never_called():
    options = {"model": "x", "base_url": "http://localhost:1", "price": "1,1", "dollars": 5}
    with pytest.raises(UsageError, match="would never end"):
        make_plan("CartPole-v1", options | {"operators": "tune"})
