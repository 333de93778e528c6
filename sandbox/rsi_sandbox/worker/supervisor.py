"""Runs a worker's first process, which starts the scorers and relays the host's messages.

The host's first line is the task. Every later line, either way, is a slot number, a space and
JSON. The worker ends when the host's pipe closes or any scorer dies, or after a freeze.
"""

import base64
import contextlib
import gc
import importlib
import json
import os
import select
import shutil
import signal
import socket
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any, BinaryIO

from rsi_sandbox.worker import scorer
from rsi_sandbox.worker.common import rngs
from rsi_sandbox.worker.common.settings import WorkerSettings
from rsi_sandbox.worker.guests.external import PRELOADED_MODULES
from rsi_sandbox.worker.isolation import linux

_MIN_FREEZE_SECONDS = 3


def main(options: dict[str, Any]) -> None:
    # Only this private copy of stdout reaches the host, whatever an environment prints.
    host = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    root = Path(options.pop("root") or tempfile.mkdtemp(prefix="rsi-worker-"))
    settings = WorkerSettings(root=root, **options)
    scorers: dict[int, socket.socket] = {}
    try:
        settings.task_folder.mkdir(exist_ok=True)  # Landlock rules need the folder to exist.
        _prepare_to_fork(settings)
        for slot in range(settings.slots):
            ours, theirs = socket.socketpair()
            pid = linux.fork(scorer.serve, theirs, settings, slot, keep=[theirs.fileno()])
            theirs.close()
            scorers[pid] = ours
        # The host holds the task back until now, so no fork server can have a copy of it.
        host.write(b"ready\n")
        host.flush()
        _relay(host, list(scorers.values()), settings)
    finally:
        for pid in scorers:
            os.kill(pid, signal.SIGKILL)
        shutil.rmtree(root, ignore_errors=True)
    os._exit(0)


def _prepare_to_fork(settings: WorkerSettings) -> None:
    for name in PRELOADED_MODULES if settings.shares_task else ():
        importlib.import_module(name)
    os.environ.update(settings.variables)
    sys.executable = settings.python or sys.executable
    warnings.simplefilter("ignore")
    linux.hide_memory()
    if not settings.is_external:
        rngs.install()
    gc.freeze()
    gc.enable()


def _write_task(files: dict[str, str], settings: WorkerSettings) -> None:
    for name in (*files, *settings.mounted):
        path = settings.task_folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if name in settings.mounted:
            path.symlink_to(settings.mounted[name])
        elif name.endswith("/"):
            path.mkdir(exist_ok=True)
        else:
            content = base64.b64decode(files[name])
            path.write_bytes(content)
            if name.endswith(".sh") or content.startswith((b"#!", b"\x7fELF")):
                path.chmod(0o755)


def _relay(host: BinaryIO, scorers: list[socket.socket], settings: WorkerSettings) -> None:
    task = json.loads(sys.stdin.buffer.readline() or "null")
    if task is None:
        return
    _write_task(task.pop("files"), settings)
    for connection in scorers:
        connection.sendall(json.dumps(task).encode() + b"\n")

    slots = {connection.fileno(): slot for slot, connection in enumerate(scorers)}
    buffers = {fd: bytearray() for fd in (0, *slots)}
    poll = select.poll()
    for fd in buffers:
        poll.register(fd, select.POLLIN)
    with contextlib.suppress(ConnectionError):
        while True:
            began = time.monotonic()
            ready = poll.poll(1000)
            if time.monotonic() - began > 1 + _MIN_FREEZE_SECONDS:
                return  # Time limits have run out unfairly. The host repeats what gets no reply.
            for fd, _ in ready:
                data = os.read(fd, 1 << 16)
                if not data:
                    return
                buffers[fd] += data
                if b"\n" not in data:
                    continue
                *lines, buffers[fd] = buffers[fd].split(b"\n")
                for line in lines:
                    if fd == 0:
                        slot, _space, request = line.partition(b" ")
                        scorers[int(slot)].sendall(request + b"\n")
                    else:
                        host.write(b"%d %b\n" % (slots[fd], bytes(line)))
                        host.flush()
