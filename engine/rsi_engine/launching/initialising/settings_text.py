"""Writes the text of a new `rsi.toml`, with comments on what was found."""

import json
import textwrap

from rsi_engine.launching.initialising.finding import Found
from rsi_engine.launching.initialising.trials import Measured
from rsi_engine.util.amounts import amount
from rsi_engine.util.words import listed

_HEADING = (
    "How rsi-tui measures this project. `run`, `eval` and `verify` read it, and flags override it."
)
_WIDTH = 100
_MAX_OTHERS = 2
_MAX_FUNCTIONS = 3
_NOTABLE_SHARE = 0.02


def settings_text(found: Found, goal: str) -> str:
    """Returns the file for the first of the benchmarks, with the next best in comments."""
    best, *others = found.benchmarks
    blocks = [_comment(_HEADING)]
    if goal:
        blocks.append(_setting("goal", goal))
    if best.setup:
        blocks.append(
            f"{_comment('This builds, and is not timed.')}\n{_setting('setup', best.setup)}"
        )
    blocks.append(f"{_comment(describe(best))}\n{_setting('command', best.command)}")
    blocks.append(_check(found))
    for other in others[:_MAX_OTHERS]:
        setting = textwrap.indent(_setting("command", other.command), "# ")
        blocks.append(f"{_comment(f'This works too. {describe(other)}')}\n{setting}")
    return "\n\n".join(blocks) + "\n"


def describe(measured: Measured) -> str:
    """Says how long a benchmark takes, how it is scored and where its time goes."""
    score = f"the result of {measured.harness}" if measured.harness else "its wall time"
    sentence = f"It takes {amount(measured.seconds, 's', 2)}, and the score is {score}."
    editable = [spot for spot in measured.hot_spots if spot.is_editable]
    spots = [spot for spot in editable[:_MAX_FUNCTIONS] if spot.own >= _NOTABLE_SHARE]
    if not spots:
        return sentence
    return f"{sentence} Busiest: {listed([f'{s.function} ({s.own:.0%})' for s in spots])}."


def _check(found: Found) -> str:
    if found.check is None:
        note = "No tests were found. Name yours here, so that every change must pass them."
        return f'{_comment(note)}\n# check = ""'
    note = f"Every change must pass this. It takes {amount(found.check_seconds, 's', 2)}."
    if found.leaves_tests_out:
        note += " The tests that it leaves out fail in the sandbox, with nothing changed."
    return f"{_comment(note)}\n{_setting('check', found.check)}"


def _comment(text: str) -> str:
    printable = "".join(each if each.isprintable() else " " for each in text)
    return textwrap.fill(printable, _WIDTH, initial_indent="# ", subsequent_indent="# ")


def _setting(key: str, value: str) -> str:
    lines = value.split("\n")
    if len(lines) > 1 and all(map(str.isprintable, lines)) and "'''" not in value:
        return f"{key} = '''\n{value}\n'''"
    # TOML has JSON's escapes, but allows no bare delete character.
    return f"{key} = {json.dumps(value, ensure_ascii=False)}".replace("\x7f", r"\u007f")
