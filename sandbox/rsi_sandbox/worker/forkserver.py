"""Forks a clean, confined guest for each candidate, and clears up after it.

A message from the scorer lists modules to import. The server then kills the last guest, empties
its scratch folder, and answers with that guest's exit status and a new guest's pipes.
"""

import contextlib
import fcntl
import gc
import importlib
import itertools
import json
import os
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from rsi_sandbox.worker import linux
from rsi_sandbox.worker.confine import Confinement
from rsi_sandbox.worker.settings import Settings

GuestMain = Callable[[int, int], None]
"""Runs in the guest, given the descriptors to read from and write to."""

_FORK_PATIENCE_SECONDS = 120


def serve(scorer: socket.socket, settings: Settings, scratch: Path, guest_main: GuestMain) -> None:
    linux.adopt_orphans()
    scratch.mkdir(parents=True, exist_ok=True)
    os.chdir(scratch)
    os.environ["HOME"] = os.environ["TMPDIR"] = tempfile.tempdir = str(scratch)
    confinement = Confinement(settings, scratch)
    gc.freeze()
    guest = None
    try:
        with contextlib.suppress(ConnectionError):
            while request := scorer.recv(4096):
                status = _end(guest, scratch) if guest else 0
                guest = None
                if modules := json.loads(request):
                    _preload(modules)
                    confinement.measure_baseline()
                guest, pipes = _start(confinement, guest_main)
                socket.send_fds(scorer, [b"%d %d" % (status, guest)], pipes)
                for fd in pipes:
                    os.close(fd)
    finally:
        if guest:
            _end(guest, scratch)


def _preload(modules: list[str]) -> None:
    for module in modules:
        # The candidate's own import will fail again, with a traceback that is its own.
        with contextlib.suppress(Exception):
            importlib.import_module(module)
    # scikit-learn finds its thread pools through this. A guest may not read /proc, and need not.
    if threadpoolctl := sys.modules.get("threadpoolctl"):
        vars(threadpoolctl)["_HAS_PROCFS"] = False
    gc.freeze()


def _start(confinement: Confinement, guest_main: GuestMain) -> tuple[int, list[int]]:
    (requests, to_guest), (from_guest, replies), (output, prints) = os.pipe(), os.pipe(), os.pipe()
    # Nobody reads prints until the end: a flood must fill the pipe and fail, not block.
    fcntl.fcntl(prints, fcntl.F_SETFL, os.O_NONBLOCK)

    def become_guest() -> None:
        confinement.enter()
        os.dup2(prints, 1)
        os.dup2(prints, 2)
        guest_main(requests, replies)

    theirs = [requests, replies, prints]
    deadline = time.monotonic() + _FORK_PATIENCE_SECONDS
    while True:
        try:
            pid = linux.fork(become_guest, keep=theirs + confinement.descriptors)
            break
        except BlockingIOError:  # A neighbour has used up the processes; its timeout will end it.
            if time.monotonic() > deadline:
                raise
            time.sleep(0.02)
    with contextlib.suppress(OSError):
        os.setpgid(pid, pid)  # The guest does so too; whichever runs first, `_end` finds it.
    for fd in theirs:
        os.close(fd)
    return pid, [to_guest, from_guest, output]


def _end(guest: int, scratch: Path) -> int:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(guest, signal.SIGKILL)
    os.kill(guest, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(guest, 0)[1])
    with contextlib.suppress(ChildProcessError):
        while True:
            os.waitpid(-guest, 0)
    _empty(scratch)
    return status


def _empty(folder: Path) -> None:
    """Lifts nested folders to the top rather than recursing, so no depth can defeat it."""
    unique = (f"{os.urandom(8).hex()}-{number}" for number in itertools.count())
    with contextlib.suppress(FileNotFoundError):  # The supervisor removes it all on its way out.
        while entries := list(folder.iterdir()):
            for entry in entries:
                if entry.is_symlink() or not entry.is_dir():
                    entry.unlink()
                    continue
                entry.chmod(0o700)
                for inner in list(entry.iterdir()):
                    if inner.is_dir() and not inner.is_symlink():
                        inner.chmod(0o700)
                    inner.rename(folder / next(unique))
                entry.rmdir()
