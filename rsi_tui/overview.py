"""A run's progress and result, and a list of runs, as text."""

import time
from collections.abc import Sequence

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from rsi_engine.config.budget import shares_used
from rsi_engine.core import events
from rsi_engine.core.candidates import ranked
from rsi_engine.core.state import RunState
from rsi_engine.storage.reader import RunReader
from rsi_engine.storage.run_index import Listed
from rsi_tui import findings, text
from rsi_tui.narration import setting
from rsi_tui.text import Palette, one_line, table

_COLOURS = Palette()


def progress(state: RunState, *, is_live: bool) -> tuple[float | None, str]:
    """The share of the budget that is used, if it has a size; and the same in words."""
    now = time.time() if is_live else state.clock.updated
    seconds = state.clock.seconds_at(now)
    share = (
        None
        if state.study
        else max(shares_used(state.budget, state.used(now)).values(), default=None)
    )
    limit = f"/{state.budget.proposals:,}" if state.budget.proposals else ""
    work = f"{state.proposals:,}{limit} proposals"
    if state.study:
        share = state.results.done
        work = f"{share:.0%}"
    words = f"{work} · {text.duration(seconds)}"
    if is_live and share and 0.02 < share < 1:
        words += f" · {text.duration(seconds / share - seconds)} left"
    return (None if share is None else min(share, 1.0)), words


def bar(share: float | None, width: int, colours: Palette) -> Text:
    if share is None:
        return Text()
    done = round(share * width)
    return Text.assemble(("━" * done, colours.accent), ("─" * (width - done), colours.muted), " ")


def scores(state: RunState, colours: Palette) -> Text:
    heldout = state.best_heldout
    if state.study and not state.best:
        return Text()
    return Text.assemble(
        ("best ", colours.muted),
        (text.score(state.best.score if state.best else None), f"bold {colours.good}"),
        ("  held-out ", colours.muted),
        (
            "fails"
            if heldout and heldout.error
            else text.score(heldout.score if heldout else None),
            "bold",
        ),
    )


def cost(state: RunState) -> str:
    total = state.usage.total
    if not state.spec.models.names:
        return "$0.00, no model"
    tokens = f"{text.compact(total.tokens)} tokens"
    return f"{text.counted(total.calls, 'call')}, {tokens}, {text.dollars(total.known_dollars)}"


def result(reader: RunReader) -> list[RenderableType]:
    return [*findings.describe(reader.state.results), _outcome(reader)]


def _outcome(reader: RunReader) -> Text:
    """Plain lines, not a table, so that a long path is never folded."""
    state, status, folder = reader.state, reader.status, reader.folder
    reason = (
        f": {state.engine.stopped.reason}" if state.engine.stopped and status == "finished" else ""
    )
    work = (
        text.counted(state.proposals, "proposal"),
        text.counted(state.usage.total.episodes, "episode"),
    )
    if state.study:
        work = (text.counted(len(state.study.seeds), "seed"), f"on {state.engine.device}")
    rows: list[tuple[str, Text | str]] = [
        (
            "Run",
            Text.assemble(one_line(f"{state.id}  "), _COLOURS.status(status), one_line(reason)),
        ),
        ("Work", ", ".join([*work, text.duration(state.clock.seconds)])),
    ]
    if (best := state.best) and best.result:
        rows += [
            (
                "Best score",
                _measure(best.result, f"{best.id}, {best.order.operator}"),
            ),
            ("Held-out", _heldout(state)),
        ]
    if not state.study:
        rows.append(("Cost", cost(state)))
    if best:
        rows.append(("Program", text.short_path(folder.best_program(state.task.suffix))))
    rows += [("Warning", one_line(warning, _COLOURS.warn, 1000)) for warning in state.warnings()]
    if state.engine.trouble and status == "running":
        rows.append(("Trouble", one_line(state.engine.trouble, _COLOURS.warn)))
    if status in ("stopped", "interrupted", "running"):
        verb = "Watch" if status == "running" else "Continue"
        rows.append((verb, text.command("resume", folder.path)))
    return _labelled(rows)


def report(reader: RunReader) -> list[RenderableType]:
    """What `show` prints."""
    state = reader.state
    rows: list[tuple[str, Text | str]] = [
        ("Task", state.task.name),
        ("Method", " · ".join(setting(state))),
    ]
    if state.engine.stopped and reader.status == "failed":
        rows.append(("Error", one_line(state.engine.stopped.reason, _COLOURS.bad, 1000)))
    leaders = table("Leader", ">Score", "Operator", "Name")
    for each in ranked(state.candidates.scored)[:5]:
        leaders.add_row(each.id, text.score(each.score), each.order.operator, one_line(each.name))
    usage = table("Used by", ">Proposals", ">Failed", ">Episodes", ">Calls", ">Tokens", ">Cost")
    for name, used in (*state.usage.by_operator.items(), *state.usage.by_model.items()):
        counts = (used.asked, used.failed, used.episodes, used.calls, used.tokens)
        usage.add_row(one_line(name), *(f"{n:,}" for n in counts), text.dollars(used.known_dollars))
    tables = (leaders, Text(), usage, Text()) if state.best and not state.study else ()
    return [*tables, *findings.describe(state.results), _labelled(rows), _outcome(reader)]


def run_table(runs: Sequence[Listed]) -> Table:
    rows = table("Run", "Status", "Task", ">Best", ">Held-out", ">Proposals", ">Cost", ">Age")
    rows.columns[0].no_wrap = rows.columns[1].no_wrap = True
    for _, run in runs:
        known = (
            text.score(run.score),
            text.score(run.heldout),
            f"{run.proposals:,}",
            "?" if run.dollars is None else text.dollars(run.dollars),
            text.duration(time.time() - run.created),
        )
        cells = (one_line(run.id), _COLOURS.status(run.status), one_line(run.task))
        rows.add_row(*cells, *(known if run.created else ()))
    return rows


def _heldout(state: RunState) -> str:
    if measured := state.best_heldout:
        if measured.error:
            return f"fails: {measured.error}"
        seeds = "data" if state.task.holds_out_data else text.counted(len(measured.scores), "seed")
        return _measure(measured, f"on {seeds} that the search never saw")
    return "not measured yet" if state.spec.evaluation.heldout_seeds else "this task has none"


def _measure(event: events.Scored | events.Measured, note: str) -> str:
    metrics = (f"{name} {text.score(value)}" for name, value in list(event.metrics.items())[:3])
    return "  ".join([text.score(event.score), f"({note})", *metrics])


def _labelled(rows: Sequence[tuple[str, Text | str]]) -> Text:
    return Text("\n").join(
        Text.assemble(
            (f"{label:<12}", "bold"), one_line(v, limit=2000) if isinstance(v, str) else v
        )
        for label, v in rows
    )
