"""Runs one shell command, confined and timed from outside, and ends whatever it leaves behind."""

import contextlib
import os
import resource
import select
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from rsi_sandbox.worker.commands.transcript import TERMINAL_VARIABLES, Transcript
from rsi_sandbox.worker.isolation import landlock, linux, processes

_POLL_SECONDS = 0.2
_PAUSE_CYCLE_SECONDS = 0.004
_MEMORY_MARGIN_MB = 8
BEHIND = "behind"  # `Watching.should_stop` has ended the command.


class Limits(NamedTuple):
    seconds: float
    memory_mb: float


class Watching(NamedTuple):
    """Says how a command's output is to be taken."""

    metrics: tuple[str, ...] = ()  # Lines that hold one are kept, however much comes after them.
    on_terminal: bool = False
    should_stop: Callable[[str], bool] | None = None  # It is given the lines as they come.


PLAINLY = Watching()


class Finished(NamedTuple):
    """Describes how a command ended. If it was stopped, `exceeded` says why."""

    status: int
    output: str  # Both streams, in the order in which they were written.
    seconds: float
    memory_mb: float
    exceeded: str | None  # It is `timeout`, `memory` or `BEHIND`.
    leftover: str | None  # The name of a process that outlived the command.


class Shell:
    """Runs commands in `folder`, under the Landlock `rules` if the kernel has Landlock."""

    def __init__(self, folder: str, variables: dict[str, str], rules: int | None) -> None:
        self._folder = folder
        self._variables = variables
        self._rules = rules
        bash = shutil.which("bash", path=variables.get("PATH"))
        # Without pipefail, `pytest | tail` would pass whatever the tests did.
        self._shell = [bash, "-o", "pipefail"] if bash else ["/bin/sh"]
        self._wakeups, writer = os.pipe()
        os.set_blocking(writer, False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        linux.adopt_orphans()
        self._first_memory_mb = processes.memory_mb(os.getpid())

    def words(self, command: str) -> list[str]:
        """Returns the program and the arguments that run a command."""
        return [*self._shell, "-c", command]

    def run(
        self,
        command: str,
        seed: int,
        limits: Limits,
        paused_share: float = 0.0,
        watching: Watching = PLAINLY,
    ) -> Finished:
        """Runs a command to its end. It can be kept stopped for a share of the time, to slow it."""
        own_memory_mb = processes.memory_mb(os.getpid())
        output = Transcript(
            watching.metrics, watching.should_stop, on_terminal=watching.on_terminal
        )
        variables = self._variables | (TERMINAL_VARIABLES if watching.on_terminal else {})
        began = time.perf_counter()
        process = subprocess.Popen(
            self.words(command),
            cwd=self._folder,
            env=variables | {"RSI_SEED": str(seed)},
            stdin=subprocess.DEVNULL,
            stdout=output.writer,
            stderr=output.writer,
            start_new_session=True,
            preexec_fn=self._confine,
        )
        process.returncode = 0  # It is waited for below, where its use of memory comes too.
        os.close(output.writer)
        try:
            with _pausing(process.pid, paused_share):
                finished = self._watch(process.pid, output, began, limits, own_memory_mb)
            leftover = None if finished.exceeded else processes.outliving_process()
        finally:
            processes.end_all(process.pid)
            text = output.close()
        return finished._replace(output=text, leftover=leftover)

    def _watch(
        self, pid: int, output: Transcript, began: float, limits: Limits, own_mb: float
    ) -> Finished:
        watched = [0, output.reader, self._wakeups]
        peak_mb = 0.0
        next_poll = _POLL_SECONDS
        while True:
            ready = select.select(watched, [], [], _POLL_SECONDS)[0]
            ended, status, usage = os.wait4(pid, os.WNOHANG)
            seconds = time.perf_counter() - began
            if 0 in ready:  # The host sends nothing while it waits, so it has gone.
                raise SystemExit
            if self._wakeups in ready:
                os.read(self._wakeups, 4096)
            if output.reader in ready and not output.read():
                watched.remove(output.reader)
            if ended:
                peak_mb = max(peak_mb, self._peak_of_command(usage.ru_maxrss, own_mb))
            elif seconds >= next_poll:
                peak_mb = max(
                    peak_mb, sum(processes.memory_mb(each.pid) for each in processes.descendants())
                )
                next_poll = seconds + _POLL_SECONDS
            exceeded = "memory" if peak_mb > limits.memory_mb else None
            exceeded = "timeout" if seconds > limits.seconds else exceeded
            if output.asks_to_stop and not (ended or exceeded):
                exceeded = BEHIND
            if ended or exceeded:
                code = os.waitstatus_to_exitcode(status)
                return Finished(code, "", seconds, peak_mb, exceeded, None)

    def _peak_of_command(self, maxrss: int, own_mb: float) -> float:
        """Corrects the kernel's figure, which starts from this process's own, and so would grow."""
        peak_mb = maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        if peak_mb <= own_mb + _MEMORY_MARGIN_MB:
            return min(peak_mb, self._first_memory_mb)
        return peak_mb

    def _confine(self) -> None:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        linux.raise_oom_score()
        linux.drop_privileges()
        if self._rules is not None:
            landlock.enforce(self._rules)


@contextlib.contextmanager
def _pausing(group: int, share: float) -> Iterator[None]:
    """Stops and continues a group of processes over and over, for as long as the block runs."""
    if not share:
        yield
        return
    done = threading.Event()

    def pulse() -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            while not done.wait((1 - share) * _PAUSE_CYCLE_SECONDS):
                os.killpg(group, signal.SIGSTOP)
                time.sleep(share * _PAUSE_CYCLE_SECONDS)
                os.killpg(group, signal.SIGCONT)

    thread = threading.Thread(target=pulse)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
