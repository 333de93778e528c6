"""Runs one case in this process, and observes it.

An observation has `steps`, `seconds` and `hits`, or else `skip` or `ended`. Each of its steps has
`raised`, and the last also has the `result`, the `arguments` afterwards, and `sharing`.
"""

from __future__ import annotations

import ast
import contextlib
import dis
import inspect
import itertools
import sys
import warnings
from collections.abc import Iterator
from typing import Any

from ..common.process import seed_everything
from ..common.repository import LIBRARY, Repository
from ..common.steps import Arguments, Case, Step, unpack_live
from ..observing import showing
from ..observing.describing import Describer, Drained
from ..observing.probes import Probes
from ..observing.sharing import Memory
from .clock import Stopwatch
from .effects import EffectGuard
from .loading import Loader, Missing

_RESULTS_WATCHED = 3
_MAX_ITEMS = 5000
_ARGUMENT_NODES = 200
_RAISE = dis.opmap["RAISE_VARARGS"]


class CannotRun(Exception):
    """Reports that a step's arguments could not be made. Its text is the reason to skip it."""


class Performer:
    """Makes the calls of one case, one after another, and keeps their results."""

    def __init__(self, loader: Loader) -> None:
        self.results: list[Any] = []
        self._loader = loader
        self._previous: Arguments | None = None
        self._loop: Any = None

    def prepare(self, step: Step) -> Arguments:
        """Returns a step's live arguments."""
        try:
            if step["how"] == "snippet":
                return self._evaluate(step["data"])
            arguments = unpack_live(step, self.results, self._loader.look_up)
        except Missing:
            raise CannotRun("missing") from None
        except Exception:
            raise CannotRun("unreplayable") from None
        if step.get("reuses_arguments") and self._previous:
            arguments = _written_over(self._previous, arguments)
        self._previous = arguments
        return arguments

    def perform(self, step: Step, arguments: Arguments) -> Any:
        """Makes a call. A coroutine is awaited, and an iterator is drained."""
        subject, args, kwargs = arguments
        if step["how"] == "get":
            result = getattr(subject, step["member"])
        elif step["how"] == "set":
            result = setattr(subject, step["member"], args[0])  # type: ignore[func-returns-value]
        elif step["how"] == "method":
            result = getattr(subject, step["member"])(*args, **kwargs)
        else:
            result = subject(*args, **kwargs)
        return self._await(result) if inspect.iscoroutine(result) else result

    def drain(self, result: Any, repository: Repository) -> tuple[Any, BaseException | None]:
        """Returns an iterator's items and its exception, and any other result as it is."""
        if inspect.isasyncgen(result):
            kind = "async iterator"
            source = self._items_of(result)
        elif isinstance(result, Iterator) and not _is_more_than_iterator(result, repository):
            kind = "iterator"
            source = result
        else:
            return result, None
        items = []
        try:
            for item in itertools.islice(source, _MAX_ITEMS):
                items.append(item)
        except BaseException as error:
            return Drained(kind, items, type(error).__name__), error
        return Drained(kind, items, None), None

    def close(self) -> None:
        """Closes the event loop, if one was needed."""
        if self._loop:
            self._loop.close()

    def _await(self, awaitable: Any) -> Any:
        import asyncio

        self._loop = self._loop or asyncio.new_event_loop()
        return self._loop.run_until_complete(awaitable)

    def _items_of(self, generator: Any) -> Iterator[Any]:
        while True:
            try:
                yield self._await(generator.__anext__())
            except StopAsyncIteration:
                return

    def _evaluate(self, source: str) -> Arguments:
        """Runs a snippet up to its last call, and returns what that call is given."""
        namespace: dict[str, Any] = {}
        for (name, file), module in self._loader.modules.items():
            if module and file:
                namespace.update({k: v for k, v in vars(module).items() if k[:1] != "_"})
                top = name.partition(".")[0]
                namespace.setdefault(top, sys.modules.get(top))
        *before, last = ast.parse(source.strip()).body
        assert isinstance(last, ast.Expr)
        call = last.value.value if isinstance(last.value, ast.Await) else last.value
        assert isinstance(call, ast.Call)
        # A change may do as it likes with what is private.
        names = [each.attr for each in ast.walk(last) if isinstance(each, ast.Attribute)]
        names.append(getattr(call.func, "id", ""))
        assert not any(name[:1] == "_" and name[-2:] != "__" for name in names)
        exec(compile(ast.Module(before, []), "<snippet>", "exec"), namespace)
        namespace["__gather__"] = lambda subject, /, *a, **k: Arguments(subject, a, k)
        gather = ast.Call(
            ast.Name("__gather__", ast.Load()), [call.func, *call.args], call.keywords
        )
        expression = ast.fix_missing_locations(ast.Expression(gather))
        arguments: Arguments = eval(compile(expression, "<snippet>", "eval"), namespace)
        return arguments


class Runner:
    """Runs and observes cases."""

    def __init__(self, repository: Repository, probes: Probes, loader: Loader) -> None:
        self.repository = repository
        self.loader = loader
        self._probes = probes
        self._guard = EffectGuard()

    def observe(self, case: Case, seed: int, *, is_fresh: bool, shows: bool) -> dict[str, Any]:
        """Returns the observation. If it `shows`, each step also has itself as text."""
        seed_everything(seed)
        self._probes.reset()
        self._guard.has_refused = False
        if is_fresh:
            self._guard.turn_on()
        session = _Session(self.repository, self.loader, shows)
        try:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                for position, step in enumerate(case):
                    steps_left = len(case) - 1 - position
                    # Only the last result is compared, so an earlier call vouches for no line.
                    is_repeat = steps_left and step["name"] == case[-1]["name"]
                    with self._probes.unheeded() if is_repeat else contextlib.nullcontext():
                        session.run(step, steps_left=steps_left)
        except CannotRun as reason:
            if not any(step["raised"] for step in session.steps):
                return {"skip": str(reason)}
        finally:
            session.performer.close()
            self._guard.is_on = False
        if self._guard.has_refused:
            return {"skip": "effects"}
        has_overflowed = any(issubclass(each.category, RuntimeWarning) for each in caught)
        return {
            "steps": session.steps,
            "seconds": session.seconds,
            "hits": self._probes.hits(),
            "is_accident": session.has_crashed or has_overflowed,
            "is_refusal": session.has_refused,
        }


class _Session:
    """Observes the steps of one case, with an eye on what happens to earlier results."""

    def __init__(self, repository: Repository, loader: Loader, shows: bool) -> None:
        self.performer = Performer(loader)
        self.steps: list[dict[str, Any]] = []
        self.seconds = 0.0
        self.has_crashed = False
        self.has_refused = False  # Whether the last step ended in a `raise` of the program's own.
        self._repository = repository
        self._shows = shows
        self._earlier: list[Any] = []  # The latest results, but for editable objects.
        self._names: dict[int, str] = {}

    def run(self, step: Step, *, steps_left: int) -> None:
        arguments = self.performer.prepare(step)
        seen: dict[str, Any] = {"call": self._call_text(step, arguments)} if self._shows else {}
        # They are described only now, since a change to an argument may have changed them too.
        before = [] if steps_left else list(map(self._describe, self._earlier))
        stopwatch = Stopwatch()
        try:
            result = self.performer.perform(step, arguments)
            result, error = self.performer.drain(result, self._repository)
            seen["raised"] = None
        except BaseException as raised:
            result = None
            error = raised
            seen["raised"] = type(raised).__name__
        self.seconds += stopwatch.seconds()
        self.has_refused = error is not None and self._is_deliberate(error)
        self.has_crashed |= error is not None and not self.has_refused
        self.performer.results.append(iter(result.items) if type(result) is Drained else result)
        if not steps_left:
            seen.update(self._observe(result, arguments, before))
        elif steps_left <= _RESULTS_WATCHED and not self._repository.owns(type(result)):
            self._earlier.append(result)
        if self._shows:
            self._name(result, seen)
        self.steps.append(seen)

    def _observe(self, result: Any, arguments: Arguments, before: list[Any]) -> dict[str, Any]:
        given = [*arguments.args, *arguments.kwargs.values()]
        seen: dict[str, Any] = {"result": self._describe(result)}
        describer = Describer(self._repository, nodes=_ARGUMENT_NODES)
        parts = [describer.describe(each) for each in (*given, arguments.subject)]
        seen["arguments"] = {"parts": parts}
        memory = Memory(result.items if type(result) is Drained else result)
        sharing = {
            "argument": memory.overlaps(Memory(given)),
            "result": any(memory.overlaps(Memory(each)) for each in self._earlier),
            "overwrites": list(map(self._describe, self._earlier)) != before,
        }
        seen["sharing"] = [name for name, is_so in sharing.items() if is_so]
        if self._shows:
            seen["shown"] = showing.show(result)
            owner = [arguments.subject] if self._repository.owns(type(arguments.subject)) else []
            seen["shown_arguments"] = ", ".join(map(showing.show, [*owner, *given]))
        return seen

    def _describe(self, value: Any) -> Any:
        return Describer(self._repository).describe(value)

    def _is_deliberate(self, error: BaseException) -> bool:
        """Says whether an exception comes from a `raise` or an `assert` in the repository."""
        trace = error.__traceback__
        while trace and trace.tb_next:
            trace = trace.tb_next
        if trace is None:
            return False
        code = trace.tb_frame.f_code
        is_own = self._repository.kind_of(code.co_filename) != LIBRARY
        return is_own and code.co_code[trace.tb_lasti] == _RAISE

    def _name(self, result: Any, seen: dict[str, Any]) -> None:
        """Gives an object a variable, by which later steps can be written."""
        kind = type(result)
        if (self._repository.owns(kind) or callable(result)) and id(result) not in self._names:
            name = kind.__name__.lower().strip("_")
            taken = sum(each.rstrip("0123456789") == name for each in self._names.values())
            seen["variable"] = self._names[id(result)] = f"{name}{taken + 1}" if taken else name

    def _call_text(self, step: Step, arguments: Arguments) -> str:
        if step["how"] == "snippet":
            return "; ".join(step["data"].strip().splitlines())

        def write(value: Any) -> str:
            return showing.show(value, self._names)

        subject = write(arguments.subject)
        if len(subject) > 60:
            subject = f"<{type(arguments.subject).__name__}>"
        if step["how"] == "get":
            return f"{subject}.{step['member']}"
        if step["how"] == "set":
            return f"{subject}.{step['member']} = {write(arguments.args[0])[:160]}"
        if step["how"] == "method" and step["member"] != "__call__":
            subject = f"{subject}.{step['member']}"
        return showing.call_text(subject, arguments, write)


def _is_more_than_iterator(result: Any, repository: Repository) -> bool:
    """Says True of a file, or of an editable object whose own methods are recorded."""
    return hasattr(result, "read") or repository.owns(type(result))


def _written_over(old: Arguments, new: Arguments) -> Arguments:
    """Returns the new arguments, in the very objects that held the old ones where that can be."""
    args = tuple(_overwrite(old.args[at], each) for at, each in enumerate(new.args))
    kwargs = {name: _overwrite(old.kwargs.get(name), each) for name, each in new.kwargs.items()}
    return Arguments(new.subject, args, kwargs)


def _overwrite(old: Any, new: Any) -> Any:
    kind = type(old)
    if kind is not type(new):
        return new
    if kind in (list, bytearray):
        old[:] = new
    elif kind is dict:
        items = {key: _overwrite(old.get(key), each) for key, each in new.items()}
        old.clear()
        old.update(items)
    elif kind is set:
        old.clear()
        old.update(new)
    elif kind.__name__ == "ndarray" and (old.shape, old.dtype) == (new.shape, new.dtype):
        if not old.flags.writeable:
            return new
        old[...] = new
    else:
        return new
    return old
