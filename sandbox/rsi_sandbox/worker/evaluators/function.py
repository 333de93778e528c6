"""Scores a program on a task folder, by running the folder's `evaluate(program, seed)`."""

import contextlib
import functools
import importlib
import pickle
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from rsi_sandbox.worker.common import errors, in_place, rngs, serialization
from rsi_sandbox.worker.common.channel import Channel, Connect
from rsi_sandbox.worker.common.errors import ProgramFailure, TaskError
from rsi_sandbox.worker.common.in_place import Arguments
from rsi_sandbox.worker.evaluators import base, recording
from rsi_sandbox.worker.evaluators.base import ProgramResult, Request
from rsi_sandbox.worker.evaluators.function_trace import CallLog
from rsi_sandbox.worker.guests.given_value import SET_VALUE
from rsi_sandbox.worker.guests.runtime import Guest, start_guest
from rsi_sandbox.worker.isolation.afresh import afresh
from rsi_sandbox.worker.isolation.pipes import PipeChannel
from rsi_sandbox.worker.solving.burst import ScoreValue, Solvable

T = TypeVar("T")
_IMPORTS_THE_START = (
    "evaluate.py imports program.py, which is always the start, and does not use the program that "
    "it is given. Call that one instead: program.NAME(...) in evaluate(program, seed)"
)


class FunctionEvaluator(base.TaskEvaluator):
    """Calls the task's `evaluate.py` with a proxy, which forwards calls to the real program."""

    def __init__(self, task: dict[str, Any], guest: type[Guest]) -> None:
        super().__init__(task, guest)
        self._folder = Path.cwd()
        try:
            self._evaluate = importlib.import_module("evaluate").evaluate
        except Exception as error:
            raise TaskError(f"The evaluator cannot be loaded: {self._describe(error)}") from error
        self._has_threads = threading.active_count() > 1

    def evaluate(self, connect: Connect, request: Request, results: list[ProgramResult]) -> None:
        programs = request.programs
        seeds = request.seeds
        if request.record == "trace":
            self._trace(connect, programs[0], seeds[0], results[0])
            return
        by_program: list[list[base.SeedResult]] = [[] for _ in programs]
        for episode, seed in enumerate(seeds):
            # Each seed gets a new process, so nothing that a program caches helps it on another.
            with base.at_episode(episode), connect(programs, len(programs)) as channel:
                start_guest(channel, self.guest, base.policy_seed(seed))
                for program, result, by_seed in zip(programs, results, by_program, strict=True):
                    result.count_call()
                    score = functools.partial(self._score, channel, program, seed)
                    by_seed.append(self._afresh(channel, score))
        for result, by_seed in zip(results, by_program, strict=True):
            result.collect(by_seed)
        kind = request.record
        if kind:
            draw = importlib.import_module("evaluate").draw

            def draw_picture(program: Any, seed: int) -> str:
                return recording.encode_picture(draw(program, seed), kind)

            with connect(programs, 1) as channel:
                start_guest(channel, self.guest, base.policy_seed(seeds[0]))
                call = functools.partial(self._call, draw_picture, channel, programs[0], seeds[0])
                results[0].recording = self._afresh(channel, call)

    def solvable(self, connect: Connect) -> Solvable:
        return _SolvableFunction(self.task, self.guest, self._evaluate, connect)

    def _trace(self, connect: Connect, program: str, seed: int, result: ProgramResult) -> None:
        def traced() -> tuple[base.SeedResult, str, str]:
            log = CallLog()
            return self._score(channel, program, seed, log), log.text, log.contract

        with connect([program], 1) as channel:
            start_guest(channel, self.guest, base.policy_seed(seed), True)
            result.count_call()
            returned, calls, contract = self._afresh(channel, traced)
            profile = channel.exchange(pickle.dumps((None, None)))[:2000].decode(errors="replace")
        result.collect([returned])
        result.set_trace("\n\n".join(filter(None, [calls, profile])), contract)

    def _afresh(self, channel: Channel, function: Callable[[], T]) -> T:
        """Calls the scorer as it was imported, whatever earlier calls did to its globals."""
        if not isinstance(channel, PipeChannel):  # With --in-process, this is a fork already.
            return function()
        known = len(sys.modules)

        def in_fork() -> tuple[T, float, list[str]]:
            # A fork inherits no threads, so the scorer must start them again.
            if self._has_threads:
                self._evaluate = importlib.reload(sys.modules["evaluate"]).evaluate
            return function(), channel.time_left, self._libraries(list(sys.modules)[known:])

        result, channel.time_left, imported = afresh(in_fork, 3 * self.task["timeout"] + 10)
        # Loading them now saves each call from paying for an import inside `evaluate`.
        for name in imported:
            with contextlib.suppress(Exception):
                importlib.import_module(name)
        return result

    def _libraries(self, modules: list[str]) -> list[str]:
        files = {name: getattr(sys.modules[name], "__file__", None) for name in modules}
        return [
            name
            for name, file in files.items()
            if file and not Path(file).is_relative_to(self._folder)
        ]

    def _score(
        self, channel: Channel, program: str, seed: int, log: CallLog | None = None
    ) -> base.SeedResult:
        result = base.parse_seed_result(self._call(self._evaluate, channel, program, seed, log))
        return {**base.numbers_in(result), "feedback": base.feedback_of(result)}

    def _call(
        self,
        function: Callable[..., Any],
        channel: Channel,
        program: str,
        seed: int,
        log: CallLog | None = None,
    ) -> Any:
        """Load `program` in the guest, and call `function` with it and the seed or instance."""
        channel.exchange(pickle.dumps((None, program)))
        proxy = _Program(channel, log, finite=not self.task["allow_non_finite"])
        rngs.current[0] = rngs.EpisodeRngs(seed)
        case = self.task["instances"][seed] if self.task["instances"] else seed
        try:
            # The limit is doubled, because it also covers the program's separately timed calls.
            with _time_limit(2 * self.task["timeout"] + 1):
                result = function(proxy, case)
        except (Exception, SystemExit) as error:
            message = f"the evaluator rejected the program: {self._describe(error)}"
            raise proxy._failure or ProgramFailure("invalid", message) from None
        except _TimeLimitExceeded:
            raise ProgramFailure("timeout", "the evaluator did not finish") from None
        # A failure stays a failure, even if the evaluator caught it and gave a number.
        if proxy._failure:
            raise proxy._failure
        if "program" in sys.modules and not proxy._is_used:
            raise ProgramFailure("invalid", _IMPORTS_THE_START)
        return result

    def _describe(self, error: BaseException) -> str:
        """Name the error and its line, but quote no source, which must not reach a prompt."""
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if Path(frame.filename).is_relative_to(self._folder)]
        place = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
        summary = errors.summarise(error).replace(f"{self._folder}/", "")
        return errors.clean_text(summary)[:400] + place


class _Program:
    """Forwards calls to the guest. Its attributes are private so as not to hide the program's."""

    def __init__(self, channel: Channel, log: CallLog | None, *, finite: bool) -> None:
        self._channel = channel
        self._log = log
        self._finite = finite
        self._failure: ProgramFailure | None = None
        self._lock = threading.Lock()
        self._is_used = False

    def __getattr__(self, name: str) -> Any:
        match self._request(name, None):
            case ("value", value):
                return value
            case ("function", None):

                def call(*args: Any, **kwargs: Any) -> Any:
                    is_dropped = in_place.can_change((args, kwargs)) and in_place.is_result_dropped(
                        sys._getframe(1)
                    )
                    return self._request(name, (args, kwargs), is_dropped)

                setattr(self, name, call)
                return call
        raise AttributeError(f"the program does not define {name}")

    def _request(self, name: str, arguments: Arguments | None, is_dropped: bool = False) -> Any:
        self._is_used = True
        if self._failure is None:
            try:
                request = pickle.dumps((name, arguments and (*arguments, is_dropped)))
                with self._lock:  # An evaluator's threads share one channel.
                    reply = self._channel.exchange(request)
                if arguments and reply.startswith(in_place.CHANGED):
                    result = self._changed_in_place(reply, arguments, is_dropped)
                else:
                    result = serialization.decode(reply, finite=self._finite)
                if self._log and arguments:
                    self._log.add(name, arguments, result)
                return result
            except ProgramFailure as failure:
                self._failure = failure
            except serialization.NotFinite:
                self._failure = ProgramFailure("invalid", f"{name} gave a NaN or an infinity")
            except serialization.UnsupportedData:
                self._failure = errors.malformed_reply()
        raise self._failure

    def _changed_in_place(self, reply: bytes, arguments: Arguments, is_dropped: bool) -> Any:
        try:
            data = reply.removeprefix(in_place.CHANGED)
            result, changes = serialization.decode(data, finite=False)
            if result is not None and not is_dropped:
                raise errors.malformed_reply()
            in_place.apply(arguments, changes)
        except errors.MALFORMED:
            raise errors.malformed_reply() from None
        return result


class _GivenProgram(_Program):
    """Answers one function with a given value. The guest only hears of it if it is called too."""

    def __init__(self, channel: Channel, function: str, value: Any, *, finite: bool) -> None:
        super().__init__(channel, None, finite=finite)
        self._value = value
        setattr(self, function, lambda: value)

    def _request(self, name: str, arguments: Arguments | None, is_dropped: bool = False) -> Any:
        self._channel.exchange(SET_VALUE + pickle.dumps(self._value))
        return super()._request(name, arguments, is_dropped)


class _SolvableFunction(NamedTuple):
    task: dict[str, Any]
    guest: type[Guest]
    evaluate: Callable[[Any, int], Any]
    connect: Connect

    def result_of(self, program: str, function: str, seed: int) -> Any:
        with self._loaded(program, seed) as channel:
            return _Program(channel, None, finite=False)._request(function, ((), {}))

    @contextlib.contextmanager
    def scoring_values(self, program: str, function: str, seed: int) -> Iterator[ScoreValue]:
        def score(value: Any) -> float:
            proxy = _GivenProgram(
                channel, function, value, finite=not self.task["allow_non_finite"]
            )
            rngs.current[0] = rngs.EpisodeRngs(seed)
            signal.setitimer(signal.ITIMER_REAL, seconds)
            try:
                returned = self.evaluate(proxy, seed)
            except (Exception, SystemExit):
                raise proxy._failure or ProgramFailure("invalid", "it was rejected") from None
            if proxy._failure:
                raise proxy._failure
            return float(base.parse_seed_result(returned)["score"])

        seconds = 2 * self.task["timeout"] + 1
        with self._loaded(program, seed) as channel:
            yield score

    def isolated(self, function: Callable[[], T], seconds: float) -> T:
        limit = 2 * self.task["timeout"] + 1

        def in_fork() -> T:
            try:
                with _time_limit(limit):
                    return function()
            except _TimeLimitExceeded:
                raise ProgramFailure("timeout", "the evaluator did not finish") from None

        return afresh(in_fork, seconds + 4 * limit)

    @contextlib.contextmanager
    def _loaded(self, program: str, seed: int) -> Iterator[Channel]:
        with self.connect([program], base.ANY_NUMBER_OF_CALLS) as channel:
            start_guest(channel, self.guest, base.policy_seed(seed))
            channel.exchange(pickle.dumps((None, program)))
            yield channel


class _TimeLimitExceeded(BaseException):
    """Interrupts a task's evaluator. Its `except Exception` cannot catch this."""


@contextlib.contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    def on_alarm(*_: object) -> None:
        raise _TimeLimitExceeded

    signal.signal(signal.SIGALRM, on_alarm)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
