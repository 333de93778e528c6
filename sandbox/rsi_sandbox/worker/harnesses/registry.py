"""Lists the harnesses, recognises them in a run, and joins what they report."""

import math
from collections.abc import Iterable, Sequence

from rsi_sandbox.worker.harnesses.base import Harness, Report
from rsi_sandbox.worker.harnesses.criterion import Criterion
from rsi_sandbox.worker.harnesses.go import Go
from rsi_sandbox.worker.harnesses.google_benchmark import GoogleBenchmark
from rsi_sandbox.worker.harnesses.hyperfine import Hyperfine
from rsi_sandbox.worker.harnesses.pyperf import Pyperf
from rsi_sandbox.worker.harnesses.pytest_benchmark import PytestBenchmark
from rsi_sandbox.worker.harnesses.timeit import Timeit

HARNESSES = (
    PytestBenchmark(),
    Pyperf(),
    Timeit(),
    Hyperfine(),
    GoogleBenchmark(),
    Criterion(),
    Go(),
)
_CHARS_OF_A_FILES_START = 4000


def shown_by(output: str) -> list[Harness]:
    """Returns the harnesses that have printed some of this output."""
    return [each for each in HARNESSES if each.sign.search(output)]


def suspected(command: str, output: str) -> list[Harness]:
    """Returns those that the output shows, and those that the command seems to name."""
    shown = shown_by(output)
    return [each for each in HARNESSES if each in shown or each.command_sign.search(command)]


def joined(reports: Iterable[Report]) -> Report:
    """Makes one report of several. A name that comes again gets a number, as in `timeit #2`."""
    whole: Report = {}
    for report in reports:
        for name, seconds in report.items():
            unique = name
            number = 1
            while unique in whole:
                number += 1
                unique = f"{name} #{number}"
            whole[unique] = seconds
    return whole


def is_usable(seconds: float) -> bool:
    """Says whether a time can go into a geometric mean."""
    return math.isfinite(seconds) and seconds > 0


def users_text(harnesses: Sequence[Harness], text: str) -> str:
    """Returns what the user's own code printed beside the harnesses.

    Each line is kept once, since one that is printed in a loop comes as often as a harness likes.
    """
    if not harnesses:
        return text
    for harness in harnesses:
        text = harness.without_own_text(text)
    lines = (line.strip() for line in text.split("\n"))
    return "".join(f"{line}\n" for line in dict.fromkeys(lines) if line)


def is_result_file(harnesses: Sequence[Harness], text: str) -> bool:
    """Says whether a text is one of the harnesses' own exports."""
    start = text[:_CHARS_OF_A_FILES_START]
    return any(each.own_file and each.own_file.search(start) for each in harnesses)
