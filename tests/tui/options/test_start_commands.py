"""Checks that the new-run form plans a command line exactly as the command does."""

from pathlib import Path

import pytest

from rsi_engine.util.errors import UsageError
from rsi_tui.options.start_commands import plan_command_line
from support.cli import rsi


async def test_a_command_line_gives_its_plan_and_its_folder():
    words = ["run", "CartPole-v1", "--minutes", "3", "--out", "~/a", "--json", "--no-ui"]
    plan, out = await plan_command_line(words)
    assert (plan.task.name, plan.spec.budget.minutes, out) == ("CartPole-v1", 3, Path.home() / "a")


@pytest.mark.parametrize(
    "line", ["run CartPole-v1 --propsals 3", "train CartPole-v1 --epochs 3", "lab bandt"]
)
async def test_a_bad_command_line_gets_the_error_that_the_command_prints(line):
    with pytest.raises(UsageError) as refusal:
        await plan_command_line(line.split())
    assert str(refusal.value) in rsi(*line.split(), code=2).stderr
