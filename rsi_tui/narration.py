"""Events in words, for the activity stream and for `--no-ui`."""

from rich.text import Text

from rsi_engine.core import commands, events
from rsi_engine.core.candidates import START
from rsi_engine.core.events import Event
from rsi_engine.core.state import RunState
from rsi_tui import text
from rsi_tui.findings import claim_line
from rsi_tui.text import Palette, one_line


def narrate(event: Event, state: RunState, colours: Palette) -> Text:
    if isinstance(event, events.Claimed):
        return claim_line(event, colours)
    if told := _tell(event, state, colours):
        glyph, style, words = told
        subject = f"{id} " if (id := getattr(event, "candidate", None)) else ""
        return Text.assemble((f"{glyph} {subject}", style), one_line(words, limit=500))
    return Text()


def is_told(event: Event, state: RunState) -> bool:
    """Whether `narrate` has words for it."""
    match event:
        case events.Scored() | events.Failed() | events.Skipped() if state.is_lab:
            return False
        case events.Asked(candidate=id) | events.Rejected(candidate=id):
            return bool(state.candidates[id].order.model)
    return type(event) not in (events.Started, events.Written, events.Referenced)


def is_headline(event: Event, state: RunState) -> bool:
    """Free operators make hundreds of candidates a minute; of those, only a new best is news."""
    if isinstance(event, events.Observed):
        return len(state.results.curves[event.chart][event.arm]) % 10 == 0
    if state.study:
        is_news = isinstance(event, events.Opened | events.Noticed | events.Steered)
        return is_news and getattr(event, "level", "") != "limit"  # The result has those.
    match event:
        case (
            events.Scored(candidate=id) | events.Failed(candidate=id) | events.Skipped(candidate=id)
        ):
            return state.candidates[id] is state.best or bool(state.candidates[id].order.model)
        case events.Decided(kind="eviction"):
            return False
    is_minor = isinstance(event, events.Asked | events.Replied | events.Consulted | events.Stopped)
    return is_told(event, state) and not is_minor


def setting(state: RunState) -> list[str]:
    """How, where and by whom the work is done."""
    if state.study:
        return [
            state.method,
            state.engine.device or "starting",
            text.counted(len(state.study.seeds), "seed"),
        ]
    sandbox = f"{state.engine.sandbox.backend} sandbox" if state.engine.sandbox else "starting"
    authors = ", ".join(state.spec.models.names) or "free operators, no model"
    controller = f", {state.spec.controller}" * (state.spec.controller != "mix")
    return [
        state.method + controller,
        sandbox + ", in-process" * state.spec.evaluation.in_process,
        authors,
    ]


def _tell(event: Event, state: RunState, colours: Palette) -> tuple[str, str, str] | None:
    match event:
        case events.Opened():
            return "●", colours.accent, " · ".join([state.task.name, *setting(state)])
        case events.Observed():
            spread = f"quartiles {event.low:.4g} to {event.high:.4g}"
            where = f"at {event.x:,.10g} {event.axis}"
            return (
                "·",
                colours.muted,
                f"{event.arm}: {event.chart} {event.mean:.4g} ({spread}) {where}",
            )
        case events.Checkpointed():
            return "↓", colours.muted, "Saved a checkpoint."
        case events.Concluded():
            return "◆", colours.accent, f"{event.arm}: {event.metric} {text.score(event.mean)}"
        case events.Noticed():
            return (
                ("!", colours.warn, event.text)
                if event.level not in ("info", "limit")
                else ("·", colours.muted, event.text)
            )
        case events.Asked(model=str(model)):
            return "→", colours.muted, f"{_origin(event)}: asking {model}"
        case events.Consulted():
            return "→", colours.muted, f"asking the model: {event.topic}"
        case events.Replied():
            tokens = text.counted(event.output_tokens, "token")
            cost = f", {text.dollars(event.dollars)}" if event.dollars else ""
            return (
                "←",
                colours.muted,
                f"{event.purpose} reply: {tokens}, {event.seconds:.1f} s{cost}",
            )
        case events.Repaired():
            return "↻", colours.warn, "repaired"
        case events.Rejected(candidate=id) if state.candidates[id].order.model:
            return "!", colours.warn, event.error
        case events.Scored():
            candidate = state.candidates[event.candidate]
            words = f"{text.score(event.score)}  {_origin(candidate.order)}: {candidate.name}"
            if candidate.was_best and candidate.id != START:
                return "★", colours.good, f"new best {words}"
            return "✓", colours.muted, words.removesuffix(": ")
        case events.Failed():
            return "✗", colours.bad, f"failed: {event.error}"
        case events.Skipped():
            return "–", colours.muted, f"skipped: {event.reason}"
        case events.Measured():
            panel = "held-out" if event.panel == "heldout" else "fresh"
            if event.error:
                return "!", colours.warn, f"fails on {panel} seeds: {event.error}"
            seeds = text.counted(len(event.scores), f"{panel} seed")
            return "◆", colours.accent, f"{text.score(event.score)} on {seeds}"
        case events.Recorded():
            return (
                "▶",
                colours.accent,
                f"recorded as {event.path}" if event.path else f"not recorded: {event.error}",
            )
        case events.Decided():
            return "»", colours.accent, event.text
        case events.Steered():
            return "»", colours.warn, _steering(event.command)
        case events.Stopped():
            style = colours.bad if event.status == "failed" else colours.good
            return "■", style, f"{event.status.capitalize()}: {event.reason}"
    return None


def _origin(order: events.Asked) -> str:
    return f"{order.operator} of {' + '.join(order.parents)}" if order.parents else order.operator


def _steering(command: commands.Command) -> str:
    match command:
        case commands.Stop():
            return "Stopping."
        case commands.Pause():
            return "Paused. Work in flight will finish."
        case commands.Continue():
            return "Going on."
        case commands.Extend():
            return "More budget was given."
        case commands.Breed(parent):
            return f"{parent} is to be bred next."
        case commands.Submit(parent):
            return f"Your edit of {parent} is to be scored next."
        case commands.Hint(words):
            return f"Hint for the model: {words}" if words else "The hint was withdrawn."
