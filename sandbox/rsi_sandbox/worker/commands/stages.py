"""Judges each stage of an evaluation (setup, check, command) against how the start did in it."""

import re
import signal
import string
from dataclasses import dataclass, field

from rsi_sandbox.worker.commands import runners
from rsi_sandbox.worker.commands.shell import PLAINLY, Finished, Limits, Watching
from rsi_sandbox.worker.common.errors import ProgramFailure

START_SECONDS = 3600.0
_TIME_FACTOR = 5
_SPARE_SECONDS = 30
_MEMORY_FACTOR = 4
_SPARE_MB = 2048
_HEAD_CHARS = 1000
_TAIL_CHARS = 2900
_QUICK_CHECK_SECONDS = 2.0
_QUICK_CHECK_SHARE_OF_COMMAND = 0.25
_WORD_CHARACTERS = f"{string.ascii_letters}{string.digits}_-+/"
_NAMES = {"setup": "the setup", "check": "the check", "command": "the command"}
_NAMES |= {"holdout": "the held-out command"}
# Go names the tests that it skips only if it is verbose. Its other commands ignore this flag.
_VERBOSE_GO = 'export GOFLAGS="${GOFLAGS:-} -test.v=true"; '
_CAUSE = re.compile(
    r"(?m)^(?:FAILED |ERROR |--- FAIL|error\b|.*: (?:fatal )?error: |.* panicked at ).*"
)


@dataclass
class Stages:
    """Holds the user's own limits, if any, and the start's run of each stage once it is known."""

    timeout: float | None
    memory_mb: int | None
    metric: str | None = None
    guarded: tuple[str, ...] = ()
    start: dict[str, Finished] = field(default_factory=dict)

    def prepared(self, stage: str, command: str) -> str:
        """Returns a stage's command as it is to be run."""
        return _VERBOSE_GO + command if stage == "check" else command

    def watching(self, stage: str) -> Watching:
        """Says how to take a stage's output. A metric's last value is what a terminal shows."""
        if stage not in ("command", "holdout"):
            return PLAINLY
        names = tuple(name for name in (self.metric, *self.guarded) if name)
        return Watching(names, on_terminal=bool(self.metric))

    @property
    def has_slow_check(self) -> bool:
        """Says whether the check takes too long to be spent on every candidate."""
        if "check" not in self.start:
            return False
        share = _QUICK_CHECK_SHARE_OF_COMMAND * self.start["command"].seconds
        return self.start["check"].seconds > max(share, _QUICK_CHECK_SECONDS)

    def limits(self, stage: str) -> Limits:
        seconds = START_SECONDS
        memory_mb = float("inf")
        used = self.start.get(stage)
        if used:
            seconds = _TIME_FACTOR * used.seconds + _SPARE_SECONDS
            memory_mb = _MEMORY_FACTOR * used.memory_mb + _SPARE_MB
        return Limits(self.timeout or seconds, self.memory_mb or memory_mb)

    def judge(self, stage: str, run: Finished, *, counts_tests: bool) -> None:
        """Raises `ProgramFailure` if the stage did not succeed."""
        problem = self._problem(stage, run)
        if not problem and stage == "check" and counts_tests:
            problem = self._missing_tests(run)
        if problem:
            message = f"{_NAMES[stage]} {problem}"
            raise ProgramFailure(run.exceeded or "error", message, shortened(run.output))

    def _problem(self, stage: str, run: Finished) -> str | None:
        limits = self.limits(stage)
        start = self.start.get(stage)
        if run.exceeded == "timeout":
            return f"took over {limits.seconds:.4g} s (see --timeout)"
        if run.exceeded:
            return f"used over {limits.memory_mb:,.0f} MB (see --memory)"
        if run.status < 0:
            return f"was ended by a signal: {signal.strsignal(-run.status)}"
        if run.status:
            return f"exited with status {run.status}{_cause(run.output)}"
        # A build tool's daemon is just ended. Behind a timing, a process may hold the real work.
        if run.leftover and stage in ("command", "holdout"):
            return f"left {run.leftover} running after it had ended"
        if start is None or stage == "setup":
            return None
        # Code that calls `exit(0)` as it is imported would otherwise pass every test, and quickly.
        if start.output.strip() and not run.output.strip():
            return "printed nothing, unlike the start's, so it seems to have ended early"
        return None

    def _missing_tests(self, run: Finished) -> str | None:
        start = self.start.get("check")
        return runners.shortfall(start.output, run.output) if start else None


def shortened(output: str) -> str:
    if len(output) <= _HEAD_CHARS + _TAIL_CHARS:
        return output
    # No word is cut, since half of a key could not be recognised as one.
    head = output[:_HEAD_CHARS].rstrip(_WORD_CHARACTERS)
    tail = output[-_TAIL_CHARS:].lstrip(_WORD_CHARACTERS)
    return f"{head}\n[… {len(output) - len(head) - len(tail):,} characters left out …]\n{tail}"


def _cause(output: str) -> str:
    """Picks the line that most likely names an error: a tool's first complaint, or the last."""
    tail = output[-100_000:].strip()
    found = _CAUSE.search(tail)
    line = found[0] if found else tail.rpartition("\n")[2]
    return f": {line.strip()[:300].rstrip('.')}" if line else ""
