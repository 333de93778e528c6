"""Writes a sample of the calls from protected code to a file, each as a case.

Each line of the file is one of these:

    {"python": ..., "path": ...}        how to start a process like this one
    {"case": ..., "key": ..., ...}      a case, with how it ended and how long its last call took
    {"again": key, "times": ..., ...}   the same case once more, and how many calls it stands for
    {"unrecordable": name}              a call whose arguments cannot be made again
"""

from __future__ import annotations

import hashlib
import os
import random
import sys
from collections import Counter
from pathlib import Path
from time import perf_counter
from typing import Any

from ..common.process import append_line
from ..common.repository import Repository
from ..common.steps import Arguments, Case, Named
from .objects import Call, Known, Objects, attribute_marks, attributes_of
from .packing import Packer, has_no_constructor
from .wrapping import Entry, Finish

_CALLS_KEPT = 800  # Of each function. Later calls are kept ever more rarely.
_CALLS_ALWAYS_KEPT = 30
_BYTES_KEPT = 24 << 20  # Of each function, too.
_FREE_SECONDS = 1.0
_SHARE_FOR_FOLLOWING = 0.25
_SHARE_FOR_SAMPLING = 0.4


class Recorder:
    """Implements `Listener`. Calls that are not sampled are still followed, if there is time."""

    def __init__(
        self, repository: Repository, names: dict[int, tuple[Named, Any]], output: str
    ) -> None:
        self._repository = repository
        self._names = names
        self._output = output
        self._objects = Objects(repository)
        self._random = random.Random(0)
        self._counts: Counter[str] = Counter()
        self._bytes: Counter[str] = Counter()
        self._makers: set[str] = set()  # The functions that have returned editable objects.
        self._written: set[str] = set()
        self._path: list[str] = []
        self._began = perf_counter()
        self._spent = 0.0

    def begin(self, entry: Entry, arguments: Arguments) -> Finish | None:
        is_sampled = self._is_sampled(entry.name)
        if not is_sampled and not self._is_worth_following(entry, arguments):
            return None
        began = perf_counter()
        try:
            return self._follow(entry, arguments, is_sampled)
        except Exception:
            if is_sampled:
                append_line(self._output, {"unrecordable": entry.name})
            return None
        finally:
            self._spent += perf_counter() - began

    def _is_sampled(self, name: str) -> bool:
        self._counts[name] += 1
        if self._bytes[name] > _BYTES_KEPT:
            return False
        if self._counts[name] > _CALLS_ALWAYS_KEPT and self._is_too_slow(_SHARE_FOR_SAMPLING):
            return False
        return self._random.random() < _chance(self._counts[name])

    def _is_too_slow(self, share: float) -> bool:
        """Says whether recording has taken more than a share of the process's time."""
        return self._spent > _FREE_SECONDS + share * (perf_counter() - self._began)

    def _is_worth_following(self, entry: Entry, arguments: Arguments) -> bool:
        """Says whether a call may make or change an object that a sampled call will need."""
        if self._is_too_slow(_SHARE_FOR_FOLLOWING):
            return False
        if entry.name in self._makers:
            return True
        known = self._objects.find(arguments.subject)
        return bool(known and entry.how != "get" and known.history.has_room_for(entry.name))

    def _follow(self, entry: Entry, arguments: Arguments, is_sampled: bool) -> Finish:
        made = None
        if entry.member == "__init__":
            made = arguments.subject
            arguments = arguments._replace(subject=type(made))
            if not self._is_whole_constructor(entry, type(made)):
                raise TypeError
        if entry.member in ("__init__", "__new__"):
            entry = Entry(entry.name, "call")
        elif entry.how != "call":
            self._catch_up(arguments.subject)
        packer = self._packer()
        call = packer.call(packer.pack(entry, arguments))
        began = perf_counter()

        def finish(result: Any, error: BaseException | None) -> None:
            ended = perf_counter()
            if error is None:
                self._note_effects(call, packer.used, result if made is None else made)
            if is_sampled:
                self._write(call, error, ended - began)
            self._spent += perf_counter() - ended

        return finish

    def _packer(self) -> Packer:
        return Packer(self._repository, self._objects, self._names)

    def _is_whole_constructor(self, entry: Entry, cls: type) -> bool:
        """Says False of an `__init__` that a protected subclass's own `__init__` has called."""
        owner = next(base for base in cls.__mro__ if "__init__" in vars(base))
        return entry.name == f"{owner.__module__}:{owner.__name__}.__init__"

    def _catch_up(self, subject: Any) -> None:
        """Adds steps for what happened to an object with no call: its making, or an assignment."""
        if id(subject) in self._names:
            return
        cls = type(subject)
        name = f"{cls.__module__}:{cls.__name__}"
        known = self._objects.find(subject)
        if known is None and has_no_constructor(cls):
            packer = self._packer()
            step = packer.pack(Entry(name, "call"), Arguments(cls, (), {}))
            self._objects.add(subject, packer.call(step))
            known = self._objects.find(subject)
            if known:
                known.attributes = {}
        if known is None:
            return
        for member, value in attributes_of(subject).items():
            if member[:1] != "_" and known.attributes.get(member, (0,))[0] != id(value):
                packer = self._packer()
                entry = Entry(f"{name}.{member}=", "set", member)
                step = packer.pack(entry, Arguments(subject, (value,), {}))
                known.history.add_change(packer.call(step))
        known.attributes = attribute_marks(subject)

    def _note_effects(self, call: Call, used: list[Known], result: Any) -> None:
        for known in used:
            value = known.get()
            marks = attribute_marks(value)
            # By custom, a call that returns nothing or its own object is there to change it.
            is_command = call.step["how"] != "get" and (result is None or result is value)
            if is_command or marks != known.attributes or call.step["member"] == "__next__":
                known.history.add_change(call)
            known.attributes = marks
        if self._objects.add(result, call):
            self._makers.add(call.step["name"])

    def _write(self, call: Call, error: BaseException | None, seconds: float) -> None:
        case = call.case()
        if case is None:
            append_line(self._output, {"unrecordable": call.step["name"]})
            return
        key = _key(case)
        if key in self._written:
            times = 1 / _chance(self._counts[call.step["name"]])
            append_line(self._output, {"again": key, "seconds": seconds, "times": times})
            return
        self._written.add(key)
        self._bytes[call.step["name"]] += sum(len(step["data"]) for step in case)
        self._write_context()
        raised = None if error is None else type(error).__name__
        append_line(self._output, {"case": case, "key": key, "raised": raised, "seconds": seconds})

    def _write_context(self) -> None:
        if sys.path == self._path:
            return
        self._path = list(sys.path)
        context = {
            "python": sys.executable,
            "path": [str(Path(folder).absolute()) for folder in sys.path],
            "folder": str(Path.cwd()),
            "argv": [str(word) for word in sys.argv],
            "variables": dict(os.environ),
        }
        append_line(self._output, context)


def _chance(count: int) -> float:
    """Returns how likely a function's call of this number is to be sampled."""
    return 1.0 if count <= _CALLS_KEPT else _CALLS_KEPT / 4 / count


def _key(case: Case) -> str:
    digest = hashlib.sha256()
    for step in case:
        digest.update(f"{step['name']} {step['uses']} {step['data']}".encode())
    return digest.hexdigest()[:20]
