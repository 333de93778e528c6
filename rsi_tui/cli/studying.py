"""`train` and `lab`."""

from pathlib import Path
from typing import Any

import click

from rsi_engine.config.labs import LABS, settings_by_lab
from rsi_engine.config.options import options_of
from rsi_engine.config.spec import Evaluation
from rsi_engine.config.study import Study
from rsi_engine.config.training import ALGORITHMS, AlgorithmChoice
from rsi_engine.runner import study_planning
from rsi_tui.cli import flags
from rsi_tui.cli.running import begin

_LAB_LIST = "\b\nLabs:\n" + "\n".join(
    f"  {name:<12}{lab.description}" for name, lab in LABS.items()
)


@flags.section("Learners", [*options_of(AlgorithmChoice), *options_of(Study)])
@flags.section(
    "Environment",
    [o for o in options_of(Evaluation) if o.key in study_planning.TRAINING_EVALUATION],
)
@flags.section("Each algorithm's own settings", flags.merged(ALGORITHMS))
@click.command(cls=flags.Sectioned)
@click.argument("env")
@flags.out
@flags.as_json
@flags.awaited
async def train(env: str, out: Path | None, as_json: bool, **options: Any) -> int:
    """Train a neural network for each seed, 0-7 by default. ENV is a Gymnasium id."""
    return await begin(study_planning.plan_training(env, options), out, as_json=as_json)


@flags.section("Learners", options_of(Study))
@flags.section("Each lab's own settings", flags.merged(settings_by_lab()))
@click.command(cls=flags.Sectioned, epilog=_LAB_LIST)
@click.argument(
    "name", shell_complete=lambda _c, _p, typed: [n for n in LABS if n.startswith(typed)]
)
@flags.out
@flags.as_json
@flags.awaited
async def lab(name: str, out: Path | None, as_json: bool, **options: Any) -> int:
    """Repeat a published experiment, and see which of its claims hold."""
    return await begin(await study_planning.plan_lab(name, options), out, as_json=as_json)
