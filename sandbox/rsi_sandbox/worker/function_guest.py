"""The guest's side of a task folder: answers an evaluator's calls into one program."""

import pickle
from time import perf_counter

from rsi_sandbox.worker import guest, plain, rngs
from rsi_sandbox.worker.failure import ProgramFailure
from rsi_sandbox.worker.link import MESSAGE_LIMIT


class Functions:
    """A request is (name, arguments): None to look the name up, else (args, kwargs) to call it.

    With no name, the second is the source of the program that answers from then on.
    """

    def __init__(self, seed: int) -> None:
        self._seed = seed

    def __call__(self, request: bytes) -> bytes:
        guest.progress[0] = perf_counter()
        name, arguments = pickle.loads(request)
        if name is None:
            rngs.current[0] = rngs.Streams(self._seed)
            self._finish = guest.finisher(arguments)
            self._names = guest.run_module(guest.compile_program(arguments))
            return b""
        if arguments is not None:
            answer = self._finish(self._names[name](*arguments[0], **arguments[1]))
        elif name not in self._names:
            answer = ("missing", None)
        elif callable(self._names[name]):
            answer = ("function", None)
        else:
            answer = ("value", self._names[name])
        try:
            reply = plain.encode(answer)
        except plain.NotPlain as error:
            message = f"{name} gave a {error}; only plain data and numeric arrays can be returned"
            raise ProgramFailure("invalid", message) from None
        if len(reply) >= MESSAGE_LIMIT:
            raise ProgramFailure("invalid", f"{name} gave over {MESSAGE_LIMIT >> 20} MB of data")
        return reply
