"""Sums up a search: where it began, where it is, how far to believe that, and what it is doing."""

from rich.text import Text

from rsi_engine.runs.state.candidates import START
from rsi_engine.runs.state.search_state import SearchState
from rsi_tui.rendering import estimates, text
from rsi_tui.rendering.terms import terms_of
from rsi_tui.rendering.text import Palette, one_line
from rsi_tui.rendering.verdicts import verdict_line

_VALUES = {"bandit": "Operators' UCB values:", "dqn": "Q-values:"}


def headline(state: SearchState, colours: Palette, *, is_live: bool) -> Text:
    """Gives the verdict or, until there is one, the gain so far and how far to trust it."""
    if state.verdict:
        return verdict_line(state.verdict, colours)
    if state.task.change:
        return one_line(f"Judging {state.task.change.title}.")
    best = state.best
    if best is None:
        return Text("Scoring the starting program.", colours.muted)
    start = state.candidates[START]
    line = one_line(f"{terms_of(state).measure} ", colours.muted, 40)
    line.append(estimates.score_text(start, state), "bold")
    gain = estimates.gain_of(best, start, state)
    if gain is None:
        unbeaten = "Nothing has beaten it yet." if is_live else "Nothing has beaten it."
        return line.append(f" at the start. {unbeaten}", colours.muted)
    line.append(" → ", colours.muted)
    line.append(estimates.score_text(best, state), f"bold {colours.good}")
    line.append("  gain ", colours.muted)
    line.append(estimates.short(abs(gain.size), state, 3), "bold")
    if gain.margin:
        line.append(f" {estimates.margin_text(gain.margin, state)}")
    return Text.assemble(line, "  ", _trust(state, gain, colours, is_live=is_live))


def _trust(state: SearchState, gain: estimates.Gain, colours: Palette, *, is_live: bool) -> Text:
    if gain.margin == 0 and not state.needs_test:
        return Text("Scores are exact.", colours.muted)
    if not is_live:
        return Text("Not confirmed: the best score may be luck.", colours.warn)
    if not gain.is_clear:
        return Text("Within the noise so far.", colours.warn)
    standing = "Clear of the noise" if gain.margin else "Ahead so far"
    if state.spec.confirm == 0:
        return Text(f"{standing}, but untested.", colours.muted)
    return Text(f"{standing}; a test is to come.", colours.muted)


def stage(state: SearchState) -> str:
    """Says what a live search is doing, if it is past proposing."""
    confirmation = state.confirmation
    if confirmation is None:
        return ""
    if state.shortening and state.shortening.plan.episodes:
        planned = state.shortening.plan.episodes
        return f"Shortening the winner: {state.shortening.episodes:,} of about {planned:,} episodes"
    doing = "Testing the winner against the start" if state.leaders.winner else "Picking the winner"
    if state.task.change:
        doing = "Testing the change against the base"
    if state.leaders.winner and not state.evidence.open_round:
        return "Checking the change" if state.task.change else "Checking the winner"
    most = text.counted(confirmation.plan.evaluations, terms_of(state).evaluation)
    return f"{doing}: {confirmation.evaluations_used:,} of up to {most}"


def controller_choice(state: SearchState, colours: Palette) -> Text:
    """Shows the operator or move that a controller chose last, and the value of each."""
    controller = state.spec.controller
    choice = state.last_choice
    if choice is None or controller not in _VALUES:
        return Text()
    chosen = choice.move if choice.move and choice.move in choice.values else choice.operator
    line = Text.assemble((_VALUES[controller], colours.muted))
    values = {n: f"{v:.3f}" for n, v in sorted(choice.values.items(), key=lambda pair: -pair[1])}
    for name, value in ({chosen: "on trial"} | values).items():
        if name == chosen:
            line.append(f" ▸{name} {value}", f"bold {colours.accent}")
        else:
            line.append(f"  {name} {value}")
    return line
