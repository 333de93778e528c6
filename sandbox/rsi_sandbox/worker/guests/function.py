"""Runs a program's functions in the candidate's process when the task's evaluator calls them."""

import pickle
from time import perf_counter

from rsi_sandbox.worker.common import in_place, rngs, serialization
from rsi_sandbox.worker.common.channel import MAX_MESSAGE_BYTES
from rsi_sandbox.worker.common.errors import ProgramFailure
from rsi_sandbox.worker.guests import given_value, runtime
from rsi_sandbox.worker.guests.line_timer import LineTimer


class FunctionGuest:
    """Answers three kinds of request, each a pickled pair.

    `(None, source)` loads a program, `(name, None)` looks a name up in it, and
    `(name, (args, kwargs, is_result_dropped))` calls a function. If it `times_lines`,
    `(None, None)` asks where the program's time went.
    """

    def __init__(self, seed: int, times_lines: bool = False) -> None:
        self._seed = seed
        self._timer = LineTimer() if times_lines else None

    def handle(self, request: bytes) -> bytes:
        runtime.progress[0] = perf_counter()
        if request.startswith(given_value.SET_VALUE):
            return given_value.store(request)
        name, arguments = pickle.loads(request)
        if name is None and arguments is None and self._timer:
            return self._timer.report().encode(errors="replace")
        if name is None:
            rngs.current[0] = rngs.EpisodeRngs(self._seed)
            self._await = runtime.make_awaiter(arguments)
            self._names = runtime.run_module(runtime.compile_program(arguments))
            return b""
        if arguments is not None:
            answer = self._await(self._names[name](*arguments[0], **arguments[1]))
            if (answer is None or arguments[2]) and in_place.can_change(arguments):
                changes = in_place.changes(pickle.loads(request)[1], arguments)
                if changes:
                    return in_place.CHANGED + _encoded(f"{name}, in place,", (answer, changes))
        elif name not in self._names:
            answer = ("missing", None)
        elif callable(self._names[name]):
            answer = ("function", None)
        else:
            answer = ("value", self._names[name])
        return _encoded(name, answer)


def _encoded(name: str, answer: object) -> bytes:
    try:
        reply = serialization.encode(answer)
    except serialization.UnsupportedData as error:
        message = f"{name} gave a {error}; only plain data and numeric arrays can be returned"
        raise ProgramFailure("invalid", message) from None
    if len(reply) >= MAX_MESSAGE_BYTES - len(in_place.CHANGED):
        message = f"{name} gave over {MAX_MESSAGE_BYTES >> 20} MB of data"
        raise ProgramFailure("invalid", message)
    return reply
