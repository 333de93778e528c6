"""Forks a clean, confined process (a guest) for each candidate, and cleans up after it.

A message from the scorer lists modules to import. The server then kills the last guest, empties
its scratch folder, and answers with that guest's exit status and a new guest's pipes.
"""

import contextlib
import gc
import importlib
import json
import os
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from rsi_sandbox.worker.common.settings import FIXED_FOLDERS, WorkerSettings
from rsi_sandbox.worker.isolation import linux, processes
from rsi_sandbox.worker.isolation.confinement import Confinement
from rsi_sandbox.worker.isolation.scratch import Scratch

GuestMain = Callable[[int, int], None]  # Runs in the guest, given the pipes to read and write.
_FORK_RETRY_SECONDS = 120


class ForkServer:
    """Controls a fork server. One guest is forked ahead of need, to hide its start-up time."""

    def __init__(self, settings: WorkerSettings, scratch: Path, main: GuestMain) -> None:
        self._socket, server_end = socket.socketpair()
        linux.fork(_serve, server_end, settings, scratch, main, keep=[server_end.fileno()])
        server_end.close()
        self._loaded: set[str] = set()
        self._reply_pending = False
        self._next: tuple[int, list[int]] | None = None

    def take_guest(self, modules: set[str]) -> tuple[int, list[int]]:
        """Return the process id and pipes of an unused guest that has `modules` imported."""
        if self._reply_pending:
            self.read_exit_status()
        if self._next is None or not modules <= self._loaded:
            for fd in self._next[1] if self._next else ():
                os.close(fd)
            self._loaded |= modules
            self.replace_guest(sorted(modules))
            self.read_exit_status()
        assert self._next is not None
        guest = self._next
        self._next = None
        return guest

    def replace_guest(self, modules: Sequence[str] = ()) -> None:
        self._socket.sendall(json.dumps(modules).encode())
        self._reply_pending = True

    def read_exit_status(self) -> int:
        """Wait for `replace_guest` to finish, and return the exit status of the guest it ended."""
        reply, pipes, _, _ = socket.recv_fds(self._socket, 64, 3)
        if not reply:
            raise SystemExit("the fork server died")
        status, pid = map(int, reply.split())
        self._reply_pending = False
        self._next = (pid, pipes)
        return status


def _serve(scorer: socket.socket, settings: WorkerSettings, folder: Path, main: GuestMain) -> None:
    linux.adopt_orphans()
    folder.mkdir(parents=True, exist_ok=True)
    os.chdir(folder)
    os.environ["HOME"] = os.environ["TMPDIR"] = tempfile.tempdir = str(folder)
    confinement = Confinement(settings, folder)
    scratch = Scratch([folder, *(FIXED_FOLDERS if settings.has_own_machine else ())])
    gc.freeze()
    guest = None
    try:
        with contextlib.suppress(ConnectionError):
            while request := scorer.recv(4096):
                status = _end_guest(guest, scratch) if guest else 0
                guest = None
                modules = json.loads(request)
                if modules:
                    _preload(modules)
                    confinement.measure_baseline()
                output = _output_file() if settings.is_external else _output_pipe()
                guest, pipes = _start_guest(confinement, main, *output)
                socket.send_fds(scorer, [b"%d %d" % (status, guest)], pipes)
                for fd in pipes:
                    os.close(fd)
    finally:
        if guest:
            _end_guest(guest, scratch)


def _preload(modules: list[str]) -> None:
    for module in modules:
        # The candidate's own import will fail again, with a traceback that is its own.
        with contextlib.suppress(Exception):
            importlib.import_module(module)
    # scikit-learn finds its thread pools through this. A guest may not read /proc, and need not.
    threadpoolctl = sys.modules.get("threadpoolctl")
    if threadpoolctl:
        vars(threadpoolctl)["_HAS_PROCFS"] = False
    gc.freeze()


def _output_pipe() -> tuple[int, int]:
    """Nobody reads prints until the end, so a flood must fill the pipe and fail, not block."""
    output, prints = os.pipe()
    os.set_blocking(prints, False)
    return output, prints


def _output_file() -> tuple[int, int]:
    """A compiler or a test runner would fail on a full pipe, so their scorers print to a file."""
    prints, name = tempfile.mkstemp()
    output = os.open(name, os.O_RDONLY)
    Path(name).unlink()
    return output, prints


def _start_guest(
    confinement: Confinement, main: GuestMain, output: int, prints: int
) -> tuple[int, list[int]]:
    requests, to_guest = os.pipe()
    from_guest, replies = os.pipe()

    def become_guest() -> None:
        confinement.enter()
        os.dup2(prints, 1)
        os.dup2(prints, 2)
        main(requests, replies)

    guest_fds = [requests, replies, prints]
    deadline = time.monotonic() + _FORK_RETRY_SECONDS
    while True:
        try:
            pid = linux.fork(become_guest, keep=guest_fds + confinement.descriptors)
            break
        except BlockingIOError:  # Another slot's guest hit the process limit, and will time out.
            if time.monotonic() > deadline:
                raise
            time.sleep(0.02)
    with contextlib.suppress(OSError):
        os.setpgid(pid, pid)  # The guest does so too; either may be the first to run.
    for fd in guest_fds:
        os.close(fd)
    return pid, [to_guest, from_guest, output]


def _end_guest(guest: int, scratch: Scratch) -> int:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(guest, signal.SIGKILL)
    os.kill(guest, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(guest, 0)[1])
    with contextlib.suppress(ChildProcessError):
        while True:
            os.waitpid(-guest, 0)
    processes.end_all(guest)
    scratch.empty()
    return status
