"""The scorer's side of a task folder: runs `evaluate(program, seed)` against a proxy."""

import contextlib
import importlib
import pickle
import signal
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from rsi_sandbox.worker import guest, plain, recording, rngs
from rsi_sandbox.worker.failure import ProgramFailure, TaskError, summarise
from rsi_sandbox.worker.function_guest import Functions
from rsi_sandbox.worker.link import Connect, Link, garbled, printable
from rsi_sandbox.worker.referee import Match, Result, Tally, at_episode, policy_seed, read_result


class FunctionReferee:
    plays_together = True

    def __init__(self, task: dict[str, Any]) -> None:
        self._task = task
        self._folder = Path.cwd()
        try:
            self._evaluate = importlib.import_module("evaluate").evaluate
        except Exception as error:
            raise TaskError(f"The evaluator cannot be loaded: {self._locate(error)}") from error

    def describe(self) -> dict[str, Any]:
        return {}

    def play(self, connect: Connect, match: Match, tallies: list[Tally]) -> None:
        programs, seeds = match.programs, match.seeds
        results: list[list[Result]] = [[] for _ in programs]
        for episode, seed in enumerate(seeds):
            # A fresh process for every seed: nothing that a program caches helps it on another.
            with at_episode(episode), connect(programs, len(programs)) as link:
                link.exchange(guest.opening(Functions, seed=policy_seed(seed)))
                for program, tally, own in zip(programs, tallies, results, strict=True):
                    tally.begin_episode()
                    own.append(read_result(self._call(self._evaluate, link, program, seed)))
        for tally, own in zip(tallies, results, strict=True):
            tally.sum_up(own)
        if kind := match.record:
            draw = importlib.import_module("evaluate").draw
            with connect(programs, 1) as link:
                link.exchange(guest.opening(Functions, seed=policy_seed(seeds[0])))
                tallies[0].recording = self._call(
                    lambda *given: recording.still(draw(*given), kind), link, programs[0], seeds[0]
                )

    def _call(
        self, function: Callable[[Any, int], Any], link: Link, program: str, seed: int
    ) -> Any:
        link.exchange(pickle.dumps((None, program)))
        proxy = _Program(link, finite=not self._task["allow_non_finite"])
        rngs.current[0] = rngs.Streams(seed)
        try:
            # Twice the limit: the program's share of the time has a clock of its own.
            with _time_limit(2 * self._task["timeout"] + 1):
                result = function(proxy, seed)
        except (Exception, SystemExit) as error:
            message = f"the evaluator rejected the program: {self._locate(error)}"
            raise proxy._failure or ProgramFailure("invalid", message) from None
        except _Overtime:
            raise ProgramFailure("timeout", "the evaluator did not finish") from None
        # A failure stays a failure, even if the evaluator caught it and gave a number.
        if proxy._failure:
            raise proxy._failure
        return result

    def _locate(self, error: BaseException) -> str:
        """Names the place without quoting it: the evaluator's source must not reach a prompt."""
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if Path(frame.filename).is_relative_to(self._folder)]
        place = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
        return printable(summarise(error).replace(f"{self._folder}/", ""))[:400] + place


class _Program:
    """What an evaluator gets. Its own attributes are private, to leave names to the program."""

    def __init__(self, link: Link, *, finite: bool) -> None:
        self._link, self._finite = link, finite
        self._failure: ProgramFailure | None = None

    def __getattr__(self, name: str) -> Any:
        match self._ask(name, None):
            case ("value", value):
                return value
            case ("function", None):

                def call(*args: Any, **kwargs: Any) -> Any:
                    return self._ask(name, (args, kwargs))

                setattr(self, name, call)
                return call
        raise AttributeError(f"the program does not define {name}")

    def _ask(self, name: str, arguments: object) -> Any:
        if self._failure is None:
            try:
                reply = self._link.exchange(pickle.dumps((name, arguments)))
                return plain.decode(reply, finite=self._finite)
            except ProgramFailure as failure:
                self._failure = failure
            except plain.NotFinite:
                self._failure = ProgramFailure("invalid", f"{name} gave a NaN or an infinity")
            except plain.NotPlain:
                self._failure = garbled()
        raise self._failure


class _Overtime(BaseException):
    pass


@contextlib.contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    def ring(*_: object) -> None:
        raise _Overtime

    signal.signal(signal.SIGALRM, ring)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
