"""Formats a run's progress and result, and the table of all runs, as text."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from rsi_engine.analysis.standing import late_rise
from rsi_engine.config.change import Change
from rsi_engine.runs import events
from rsi_engine.runs.state.base import RunState
from rsi_engine.runs.state.candidates import TRIM
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.runs.storage.reader import RunReader
from rsi_engine.runs.storage.report import REPORT
from rsi_engine.runs.storage.run_index import Listed
from rsi_tui.rendering import policy_result, text
from rsi_tui.rendering.findings import finding_line
from rsi_tui.rendering.run_kinds import view_of
from rsi_tui.rendering.text import Palette, one_line, table

_COLOURS = Palette()


def progress(state: RunState, *, is_live: bool) -> tuple[float | None, str]:
    """Returns the share of the run that is done, if known, and its work and time in words."""
    now = time.time() if is_live else state.clock.updated
    seconds = state.clock.seconds_at(now)
    share, work = view_of(state).progress(now)
    words = f"{work} · {text.duration(seconds)}"
    if is_live and share and share < 1 and (share > 0.02 or state.budget.minutes):
        words += f" · {text.duration(seconds / share - seconds)} left"
    return (None if share is None else min(share, 1.0)), words


def progress_bar(share: float | None, width: int, colours: Palette) -> Text:
    if share is None:
        return Text()
    done = round(share * width)
    return Text.assemble(("━" * done, colours.accent), ("─" * (width - done), colours.muted), " ")


def best_scores(state: RunState, colours: Palette) -> Text:
    """Shows the best candidate's search score and held-out score on one line."""
    best, heldout = state.best, state.best_heldout
    if not (best or view_of(state).expects_best):
        return Text()
    heldout_score = text.score(heldout.score if heldout else None)
    return Text.assemble(
        ("best ", colours.muted),
        (text.score(best.score if best else None), f"bold {colours.good}"),
        ("  held-out ", colours.muted),
        ("fails" if heldout and heldout.error else heldout_score, "bold"),
    )


def result(reader: RunReader) -> list[RenderableType]:
    """Returns what is printed when a run ends, or when the user stops watching it."""
    return [*view_of(reader.state).results(), _with_headline(reader, summary_lines(reader))]


def full_report(reader: RunReader) -> list[RenderableType]:
    """Returns what `rsi-tui show` prints."""
    state, view = reader.state, view_of(reader.state)
    lines = [_labelled("Task", state.task.name), _labelled("Method", view.setting())]
    if origin := state.origin:
        count = text.counted(len(origin.programs), "program")
        lines.append(_labelled("Forked", f"from {origin.run}, with {count} ({origin.path})"))
    for proposals, words in state.changes:
        lines.append(_labelled("Changed", f"after {text.counted(proposals, 'proposal')}: {words}"))
    if state.engine.stopped and reader.status == "failed":
        lines.append(_labelled("Error", one_line(state.engine.stopped.reason, _COLOURS.bad, 1000)))
    return [*view.details(), _with_headline(reader, [*lines, *summary_lines(reader)])]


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


def _with_headline(reader: RunReader, lines: Iterable[Text]) -> Text:
    headline = view_of(reader.state).headline(_COLOURS, is_live=reader.is_live)
    return Text("\n").join([headline, *lines] if headline else lines)


def can_apply(state: RunState) -> bool:
    """Says whether a run has shown a gain, and knows which of the user's files to change."""
    task = state.task
    has_place = (task.repository or task.program_path) and not task.change
    return bool(state.verdict and state.verdict.improved and has_place)


def summary_lines(reader: RunReader, colours: Palette = _COLOURS) -> Iterator[Text]:
    """Yields labelled lines. They are not a table, so that a long path is never folded."""
    state = reader.state
    status = reader.status
    stopped = state.engine.stopped
    for number, finding in enumerate(state.verdict.findings if state.verdict else ()):
        yield _labelled("" if number else "Findings", finding_line(finding, colours))
    reason = one_line(f": {stopped.reason}" if stopped and status == "finished" else "")
    yield _labelled("Run", one_line(f"{state.id}  ") + colours.status(status) + reason)
    yield _labelled("Work", f"{view_of(state).work_done()}, {text.duration(state.clock.seconds)}")
    if state.task.change:
        yield from _change_lines(reader, state.task.change)
    else:
        yield from _winner_lines(reader)
    for caution in policy_result.cautions(state):
        yield _labelled("Note", one_line(caution, colours.warn, 1000))
    for warning in state.warnings():
        yield _labelled("Warning", one_line(warning, colours.warn, 1000))
    if state.engine.trouble and status == "running":
        yield _labelled("Trouble", one_line(state.engine.trouble, colours.warn))
    if status in ("stopped", "interrupted", "running"):
        verb = "Watch" if status == "running" else "Continue"
        yield _labelled(verb, text.command("resume", reader.folder.path))
    elif status == "finished" and late_rise(state):
        minutes = math.ceil(state.budget.minutes or state.clock.seconds / 60)
        command = text.command("resume", reader.folder.path)
        yield _labelled("Continue", f"{command} --minutes {minutes}")


def _change_lines(reader: RunReader, change: Change) -> Iterator[Text]:
    state = reader.state
    yield _labelled("Change", change.title)
    if state.best_heldout:
        yield _labelled("Held-out", _heldout(state))
    if state.verdict:
        yield _labelled("Report", text.short_path(reader.folder.path / REPORT))


def _winner_lines(reader: RunReader) -> Iterator[Text]:
    state = reader.state
    best = state.best
    leader = state.leader
    if best and best.result:
        origin = f"{best.id}, {best.order.operator}"
        if state.verdict and state.verdict.best != best.result.score:
            origin += ", as scored in the search"
        yield _labelled("Best score", _score_with_metrics(best.result, origin))
        yield _labelled("Held-out", _heldout(state))
    baselines = policy_result.baseline_scores(state)
    if baselines:
        yield _labelled("Baselines", baselines)
    original = state.candidates.first_parent(best) if best and best.order.operator == TRIM else best
    if leader and leader is not original:
        note = f"({leader.id} had the top search score, but not the best when scored again)"
        yield _labelled("Leader", f"{text.score(leader.score)}  {note}")
    if original and original is not best and isinstance(state, SearchState) and state.confirmation:
        trials = (each for each in state.confirmation.ablations if each.candidate == original.id)
        places = ", ".join(each.place for each in trials if not each.needed)
        whole = f"programs/{original.id}.patch has them"
        yield _labelled("Trimmed", f"changes that the gain does not need, at {places} ({whole})")
    cost = view_of(state).cost()
    if cost:
        yield _labelled("Cost", cost)
    if best:
        path = text.short_path(reader.folder.best_program(state.task.suffix))
        if state.shortening:
            path += f"  ({text.counted(state.shortening.plan.numbers, 'number')})"
        yield _labelled("Patch" if state.task.repository else "Program", path)
    yield from _short_lines(reader)
    if can_apply(state) and (reader.folder.path / REPORT).exists():
        yield _labelled("Report", text.short_path(reader.folder.path / REPORT))
    if can_apply(state):
        yield _labelled("Apply", f"rsi-tui apply {state.id}")


def _short_lines(reader: RunReader) -> Iterator[Text]:
    for offer in reader.state.offers:
        path = text.short_path(reader.folder.short_program(offer.name))
        yield _labelled(offer.name.capitalize(), f"{path}  ({policy_result.offer_in_words(offer)})")
    reason = policy_result.why_no_offer(reader.state)
    if reason and reader.status == "finished":
        yield _labelled("Short", reason)


def _heldout(state: RunState) -> str:
    if measured := state.best_heldout:
        if measured.error:
            return f"fails: {measured.error}"
        count = text.counted(len(measured.scores), "instance" if state.task.instances else "seed")
        seeds = "data" if state.task.holds_out_data else count
        return _score_with_metrics(measured, f"on {seeds} that the search never saw")
    return "not measured yet" if state.spec.evaluation.heldout_seeds else "this task has none"


def _score_with_metrics(event: events.Scored | events.Measured, note: str) -> str:
    metrics = (f"{name} {text.score(value)}" for name, value in list(event.metrics.items())[:3])
    return "  ".join([text.score(event.score), f"({note})", *metrics])


def _labelled(label: str, value: Text | str) -> Text:
    content = one_line(value, limit=2000) if isinstance(value, str) else value
    return Text.assemble((f"{label:<12}", "bold"), content)
