"""Describes one candidate in text: its score or status, its scores by seed, history and diff."""

from collections.abc import Iterable, Iterator

from rich.text import Text

from rsi_engine.files.file_set import OneFile
from rsi_engine.runs import events
from rsi_engine.runs.state.base import RunState
from rsi_engine.runs.state.candidates import Candidate
from rsi_engine.tasks.base import Task
from rsi_tui.rendering import estimates, text
from rsi_tui.rendering.text import Palette, one_line, safe

_BAR_WIDTH = 30
_MAX_SEEDS = 100
_MAX_DIFF_LINES = 5000


def score_or_status(candidate: Candidate, state: RunState, colours: Palette) -> Text:
    """Shows a candidate's search score, or else why it has none that counts."""
    if candidate.status == "scored":
        return Text(estimates.score_text(candidate, state))
    if candidate.status == "failed":
        return Text.assemble(("✗ refused" if candidate.is_refused else "✗ failed", colours.bad))
    if candidate.status == "skipped":
        return Text.assemble(("– skipped", colours.muted))
    return Text.assemble(("… working", colours.accent))


def caption(candidate: Candidate, colours: Palette) -> Text:
    """Shows how often the candidate was repaired, and then its error or what it changed."""
    repairs = (f"↻{candidate.repairs} ", colours.warn) if candidate.repairs else ""
    style = colours.muted if candidate.error else ""
    return Text.assemble(repairs, one_line(candidate.error or candidate.title, style))


def score_lines(candidate: Candidate, state: RunState, colours: Palette) -> Iterator[Text]:
    """Yields the candidate's mean scores, a bar for each seed, and its metrics and feedback."""
    result = candidate.result
    if result is None:
        yield Text("It has no score. History says why.", "dim")
        return
    yield from _means(candidate, result, state)
    yield Text()
    yield from _seed_bars(result, state, colours)
    yield Text()
    for name, value in result.metrics.items():
        yield one_line(f"{name}: {text.score(value)}")
    yield safe(result.feedback)


def _means(candidate: Candidate, result: events.Scored, state: RunState) -> Iterator[Text]:
    seeds = text.counted(len(result.scores), "seed")
    means = {"Search": f"{estimates.score_text(candidate, state)} on {seeds}"}
    others = {"Fresh": candidate.confirmation, "Held-out": state.leaders.heldout.get(candidate.id)}
    for name, measured in others.items():
        if measured:
            seeds = text.counted(len(measured.scores), "seed")
            means[name] = measured.error or f"{estimates.mean_text(measured, state)} on {seeds}"
    if candidate.flaw:
        means["Repeats"] = f"fails: {candidate.flaw}"
    elif candidate.repeats:
        estimate = text.score(state.task.sign * candidate.estimate)
        repeats = text.counted(candidate.repeats, "repeat")
        means["Estimate"] = f"{estimate}, from {repeats} beside its rivals"
    for name, words in means.items():
        yield Text.assemble((f"{name:<10}", "bold"), one_line(words))


def _seed_bars(result: events.Scored, state: RunState, colours: Palette) -> Iterator[Text]:
    seeds = state.spec.evaluation.seeds or ()
    largest = max(map(abs, result.scores)) or 1.0
    names = state.task.instances
    width = max(map(len, names), default=0)
    for seed, score in zip(seeds, result.scores[:_MAX_SEEDS], strict=False):
        label = names[seed].ljust(width) if names else f"seed {seed:<5}"
        bar = "▆" * round(abs(score) / largest * _BAR_WIDTH)
        yield Text.assemble(
            one_line(label, colours.muted), f"{text.score(score):>12} ", (bar, colours.accent)
        )


def history_lines(history: Iterable[events.Event], colours: Palette) -> Iterator[Text]:
    """Yields a titled section for each prompt, reply, repair and error in a candidate's events."""
    for event in history:
        for title, body, style in _sections(event, colours):
            if body:
                yield one_line(f"── {title} ──", f"bold {style}")
                yield safe(body.rstrip() + "\n")


def _sections(event: events.Event, colours: Palette) -> Iterator[tuple[str, str, str]]:
    match event:
        case events.Asked():
            values = "".join(f"\n{name}: {value:g}" for name, value in event.values.items())
            yield "Operator", event.operator + values, colours.accent
        case events.Replied():
            yield f"Prompt to {event.model} ({event.purpose})", event.prompt, colours.accent
            yield "Reasoning", event.reasoning, colours.accent
            yield f"Reply, {text.dollars(event.dollars)}", event.text or "(empty)", colours.accent
            yield "The agent's changes", event.diff or "", colours.accent
        case events.Unanswered():
            yield f"No reply, at most {text.dollars(event.dollars)}", event.reason, colours.warn
        case events.Repaired():
            yield "Repaired", event.code, colours.warn
        case events.Rejected():
            yield "Error", f"{event.error}\n{event.detail}", colours.bad
            yield "Output", event.output, colours.accent
        case events.Scored():
            yield "Output", event.output, colours.accent
            yield "Trace", event.trace, colours.accent
            yield "Scored", text.score(event.score), colours.good
        case events.Failed(error=reason) | events.Refused(error=reason):
            yield type(event).__name__, reason, colours.bad
        case events.Skipped():
            yield "Skipped", event.reason, colours.muted


def diff_lines(task: Task, before: Candidate, after: Candidate) -> list[str]:
    """Returns the lines of a unified diff between two candidates' files."""
    files = task.file_set(before.code or "")
    diff = files.diff(task.file_set(after.code or ""))
    lines = diff.replace("\r\n", "\n").split("\n")[:-1]
    # The two candidates' ids say more than the one file's name.
    if lines and isinstance(files, OneFile):
        lines[:2] = [f"--- {before.id}", f"+++ {after.id}"]
    if len(lines) > _MAX_DIFF_LINES:
        return [
            *lines[:_MAX_DIFF_LINES],
            f"@@ Only the first {_MAX_DIFF_LINES:,} lines are shown. @@",
        ]
    return lines
