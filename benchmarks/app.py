"""Times the app in a 160×48 pseudo-terminal, on a run of 50,000 candidates and on 500 runs.

This script writes the log: a line of descent 5,000 deep, each step with nine other children. Each
time runs from the command, or from a key, to the bytes that show the result. It is compared with
the same time for a run of 2,000 candidates, or for a picker with one run.
"""

import asyncio
import contextlib
import fcntl
import os
import pty
import random
import select
import shutil
import statistics
import struct
import subprocess
import termios
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec

from benchmarks import report
from benchmarks.cluster import processor_seconds
from rsi_engine.launching import launch
from rsi_engine.launching.planning import make_plan
from rsi_engine.runs import events
from rsi_engine.runs.state.summary import summarise
from rsi_engine.runs.storage.database import open_database
from rsi_engine.runs.storage.reader import read_state
from rsi_engine.runs.storage.run_folder import RunFolder
from support.cli import COMMAND

_CODE = "class Solution:\n    def act(self, observation):\n" + "        y = 1.5 * 2.5\n" * 10
_KEYS, _IDLE_SECONDS, _EVENTS_PER_SECOND = 100, 10, 200


class LogWriter:
    """Writes the log of a made-up search, with no engine."""

    def __init__(self, path: str) -> None:
        plan = make_plan("CartPole-v1", {"seeds": "0-4", "proposals": 100_000})
        self.folder = asyncio.run(launch.create_run(plan, Path(path)))
        self.state, self._rng = asyncio.run(read_state(self.folder)), random.Random(0)
        self.write([events.Opened(pid=0)])

    def write(self, batch: list[events.Event]) -> None:
        async def append() -> None:
            async with open_database(self.folder.database, writable=True) as store:
                await store.append(stamped, msgspec.json.encode(summarise(self.state)))

        stamped = []
        for event in batch:
            stamped.append(msgspec.structs.replace(event, seq=self.state.seq + 1, time=time.time()))
            self.state.apply(stamped[-1])
        asyncio.run(append())

    def add_candidates(self, count: int, *, gains: bool = True) -> None:
        batch, first = [], len(self.state.candidates)
        for n in range(first, first + count):
            parents = (f"c{(n - 1) // 10 * 10}",) if n else ()
            score = n - (self._rng.uniform(10, 60) if n % 10 else 0.0) if gains else -100.0
            batch += [
                events.Asked(candidate=f"c{n}", operator="mutate", parents=parents),
                events.Written(candidate=f"c{n}", code=_CODE, name=f"program {n}."),
                events.Scored(
                    candidate=f"c{n}", score=score, scores=(score,) * 5, fingerprint=str(n)
                ),
            ]
        self.write(batch)

    @contextlib.contextmanager
    def streaming(self) -> Iterator[None]:
        def stream() -> None:
            began, sent = time.monotonic(), 0
            while not done.wait(0.1):
                due = int((time.monotonic() - began) * _EVENTS_PER_SECOND / 3) - sent
                self.add_candidates(due, gains=False)
                sent += due

        done = threading.Event()
        (thread := threading.Thread(target=stream)).start()
        try:
            yield
        finally:
            done.set()
            thread.join()


class Terminal:
    """Runs the command in a pseudo-terminal, and times how soon given words appear."""

    def __init__(self, *arguments: object) -> None:
        self._ours, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 48, 160, 0, 0))
        self.began = time.monotonic()
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        self.process = subprocess.Popen(
            [*COMMAND, *map(str, arguments)], env=os.environ | {"TERM": "xterm-256color"}, **streams
        )
        os.close(theirs)

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        os.close(self._ours)

    def wait_for(self, words: str) -> float:
        seen = b""
        while words.encode() not in seen:
            left = self.began + 30 - time.monotonic()
            assert left > 0 and select.select([self._ours], [], [], left)[0], f"no {words!r} came"
            seen = seen[-200:] + os.read(self._ours, 1 << 16)
        return time.monotonic() - self.began

    def drain(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            if select.select([self._ours], [], [], left)[0]:
                os.read(self._ours, 1 << 16)

    def press(self, key: str, words: str) -> float:
        self.began = time.monotonic()
        os.write(self._ours, key.encode())
        return self.wait_for(words)

    def idle_share(self) -> float:
        self.drain(3)
        before = processor_seconds(self.process.pid)
        self.drain(_IDLE_SECONDS)
        return (processor_seconds(self.process.pid) - before) / _IDLE_SECONDS

    def key_times(self, ranking: list[str]) -> float:
        """Returns the 95th percentile of the time that `j` takes to scroll a name into view."""
        rng = random.Random(0)
        self.press("g", "program")
        self.drain(1)
        os.write(self._ours, b"j" * 30)
        self.drain(2)
        times = []
        for name in ranking[31 : 31 + _KEYS]:
            times.append(self.press("j", name))
            self.drain(rng.uniform(0.05, 0.2))
        return statistics.quantiles(times, n=20)[-1]


def time_run_screen(candidates: int) -> dict[str, float]:
    writer = LogWriter(f"run-{candidates}")
    writer.add_candidates(candidates + 1)
    ranking = [each.name for each in writer.state.leaders.ranking()]
    with writer.folder.locked(), contextlib.closing(Terminal("resume", writer.folder.path)) as app:
        figures = {"the first screen": app.wait_for("Leaderboard")}
        figures["all of the log read"] = app.wait_for(f"{candidates // 10:,} steps to the best")
        app.drain(2)
        app.press("2gjj", "earlier steps")
        app.drain(1)
        figures["the whole line of descent unfolded"] = app.press("\r", "program 10.")
        app.press("h1", "program")
        figures["idle"] = app.idle_share()
        figures["a key, 95th percentile"] = app.key_times(ranking)
        with writer.streaming():
            figures["the same, at 200 events a second"] = app.key_times(ranking)
    return figures


def time_picker(count: int, model: RunFolder) -> tuple[float, float]:
    for number in range(len([*Path().glob("runs/*")]), count):
        shutil.copytree(model.path, f"runs/{number}")
    with contextlib.closing(Terminal()) as app:
        return app.wait_for(f"{count} run"), app.idle_share()


def main() -> None:
    small, large = time_run_screen(2000), time_run_screen(50_000)
    targets = {"the first screen": "1.5 s", "a key, 95th percentile": "50 ms"}
    for name, seconds in large.items():
        if name != "idle":
            ratio = f"{seconds / small[name]:.1f}× a run of 2,000"
            report(name, f"{1000 * seconds:,.0f} ms, {ratio}", targets.get(name, ""))
    report("an idle viewer's share of a core", f"{large['idle']:.1%}", "3%")
    writer = LogWriter("model")
    os.environ["XDG_STATE_HOME"] += "/picker"
    writer.add_candidates(50)
    (one, _), (many, idle) = time_picker(1, writer.folder), time_picker(500, writer.folder)
    report("the picker, with 500 runs", f"{1000 * many:,.0f} ms, {many / one:.1f}× one run", "1 s")
    report("an idle picker's share of a core", f"{idle:.1%}", "3%")
