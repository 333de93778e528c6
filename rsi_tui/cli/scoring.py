"""`eval` and `replay`: programs played outside a search."""

import dataclasses
from typing import Any

import click
from rich.text import Text

from rsi_engine.config.options import Option, options_of
from rsi_engine.config.spec import Evaluation
from rsi_engine.evaluation.videos import record_top
from rsi_engine.runner.options import Files
from rsi_engine.runner.planning import make_plan
from rsi_engine.runner.scoring import Score, evaluate_plan
from rsi_engine.storage.reader import read_state
from rsi_engine.storage.run_index import find_run
from rsi_tui import terminal, text
from rsi_tui.cli import flags

_SEEDS_SHOWN = 12


def _for_eval(option: Option) -> Option:
    if option.key != "heldout_seeds":
        return option
    about = dataclasses.replace(option.about, help="More seeds, scored apart. Default: none.")
    return dataclasses.replace(option, about=about)


@flags.section("Scoring", [*map(_for_eval, options_of(Evaluation))])
@flags.section("Files", [o for o in options_of(Files) if o.name in ("data", "config")])
@click.command("eval", cls=flags.Sectioned)
@click.argument("task")
@click.argument("program", required=False, type=click.Path())
@flags.as_json
@flags.awaited
async def eval_(task: str, as_json: bool, **options: Any) -> int:
    """Score one PROGRAM in the sandbox. Default: the task's starting program."""
    plan = make_plan(
        task, options | {"heldout_seeds": options["heldout_seeds"] or "none"}, with_models=False
    )
    score = await evaluate_plan(plan, terminal.notice)
    if as_json:
        terminal.show_json(dataclasses.asdict(score))
    else:
        terminal.show(_in_words(score, has_heldout=bool(plan.spec.evaluation.heldout_seeds)))
    return int(score.status == "failed")


def _in_words(result: Score, *, has_heldout: bool) -> Text:
    lines = [
        text.safe(words.strip("\n"), "dim") for words in (result.output, result.feedback) if words
    ]
    if result.error is not None:
        return Text("\n").join([*lines, text.one_line(f"Failed: {result.error}", "red", 600)])
    lines += (text.one_line(f"{name}: {text.score(v)}") for name, v in result.metrics.items())
    if len(scores := result.scores) > 1:
        shown = ", ".join(map(text.score, scores[:_SEEDS_SHOWN]))
        lines.append(Text(f"By seed: {shown}{', …' * (len(scores) > _SEEDS_SHOWN)}"))
    lines.append(Text.assemble("Score: ", (text.score(result.score), "bold green")))
    if has_heldout:
        lines.append(
            Text(f"Held-out: {'fails' if result.heldout is None else text.score(result.heldout)}")
        )
    return Text("\n").join(lines)


@click.command()
@click.argument("run")
@click.option(
    "--top",
    type=click.IntRange(1, 100),
    default=3,
    metavar="N",
    help="How many of the best. Default: 3.",
)
@flags.as_json
@flags.awaited
async def replay(run: str, top: int, as_json: bool) -> int:
    """Film the best policies on a fresh episode, or draw the best results."""
    folder, made = await find_run(run), []
    async for each in record_top(folder, await read_state(folder), top, terminal.notice):
        made.append(each)
        if not as_json:
            outcome = (
                f"{text.score(each.score)}  {text.short_path(each.path)}"
                if each.path
                else f"failed: {each.error}"
            )
            terminal.show(text.one_line(f"{each.candidate}  {outcome}", limit=2000))
    if as_json:
        terminal.show_json([each.as_json() for each in made])
    return int(any(each.error for each in made))
