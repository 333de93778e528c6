"""Defines `eval` and `replay`, the commands that score or film programs outside a search."""

import dataclasses
from typing import Any

import click
from rich.text import Text

from rsi_engine.config.options import Option, options_of
from rsi_engine.config.repository import RepositoryOptions
from rsi_engine.config.spec import Evaluation
from rsi_engine.launching.options import Files
from rsi_engine.launching.scoring import Score, evaluate_plan, plan_evaluation
from rsi_engine.runs.storage.reader import read_state
from rsi_engine.runs.storage.run_index import find_run
from rsi_engine.scoring.videos import record_top
from rsi_tui.cli import signals, terminal
from rsi_tui.options import flags
from rsi_tui.rendering import text

_SEEDS_SHOWN = 12
_TOP_HELP = "How many of the best. Default: 3."


def _with_eval_help(option: Option) -> Option:
    if option.key != "heldout_seeds":
        return option
    about = dataclasses.replace(option.about, help="More seeds, scored apart. Default: none.")
    return dataclasses.replace(option, about=about)


@flags.section("A repository", [o for o in options_of(RepositoryOptions) if o.name != "goal"])
@flags.section("Scoring", [*map(_with_eval_help, options_of(Evaluation))])
@flags.section("Files", [o for o in options_of(Files) if o.name in ("data", "config")])
@click.command("eval", cls=flags.SectionedCommand)
@click.argument("task")
@click.argument("program", required=False, type=click.Path())
@flags.as_json
@signals.run_async
async def eval_(task: str, as_json: bool, **options: Any) -> int:
    """Score one PROGRAM in the sandbox. Default: the task's starting program.

    With --command, TASK is a repository, and PROGRAM is a patch to it.
    """
    plan = plan_evaluation(task, options)
    score = await evaluate_plan(plan, terminal.notice)
    if as_json:
        terminal.show_json(dataclasses.asdict(score))
    else:
        terminal.show(_describe_score(score, has_heldout=bool(plan.spec.evaluation.heldout_seeds)))
    return int(score.status == "failed")


def _describe_score(result: Score, *, has_heldout: bool) -> Text:
    lines = [text.safe(t.strip("\n"), "dim") for t in (result.output, result.feedback) if t]
    if result.error is not None:
        return Text("\n").join([*lines, text.one_line(f"Failed: {result.error}", "red", 600)])
    lines += (text.one_line(f"{name}: {text.score(v)}") for name, v in result.metrics.items())
    scores = result.scores
    if len(scores) > 1:
        shown = ", ".join(map(text.score, scores[:_SEEDS_SHOWN]))
        lines.append(Text(f"By seed: {shown}{', …' if len(scores) > _SEEDS_SHOWN else ''}"))
    lines.append(Text.assemble("Score: ", (text.score(result.score), "bold green")))
    if has_heldout:
        heldout = "fails" if result.heldout is None else text.score(result.heldout)
        lines.append(Text(f"Held-out: {heldout}"))
    return Text("\n").join(lines)


@click.command()
@click.argument("run")
@click.option("--top", type=click.IntRange(1, 100), default=3, metavar="N", help=_TOP_HELP)
@flags.as_json
@signals.run_async
async def replay(run: str, top: int, as_json: bool) -> int:
    """Film the best policies on a fresh episode, or draw the best results."""
    folder = await find_run(run)
    recordings = []
    async for each in record_top(folder, await read_state(folder), top, terminal.notice):
        recordings.append(each)
        if not as_json:
            outcome = f"failed: {each.error}"
            if each.path:
                outcome = f"{text.score(each.score)}  {text.short_path(each.path)}"
            terminal.show(text.one_line(f"{each.candidate}  {outcome}", limit=2000))
    if as_json:
        terminal.show_json([each.as_json() for each in recordings])
    return int(any(each.error for each in recordings))
