"""Runs one job of a coding agent, and writes down how it ended. It is started as a script.

It outlives a killed engine, so that a resume finds the agent's work. It needs only the standard
library. Its arguments are the job's folder, the time limit in seconds, and the agent's command.
"""

import contextlib
import ctypes
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

TIMED_OUT = "timeout"
_SET_CHILD_SUBREAPER = 36


def main(folder: Path, seconds: float, command: str) -> None:
    """Runs the command in the job's folder, and writes its exit status to the file `status`."""
    if sys.platform == "linux":  # A child that leaves the agent's group then still comes here.
        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    (folder / "pid").write_text(str(os.getpid()))
    shell = [shutil.which("bash") or "/bin/sh", "-c", command]
    with (
        (folder / "stdin").open("rb") as stdin,
        (folder / "stdout").open("wb") as out,
        (folder / "stderr").open("wb") as err,
    ):
        agent = subprocess.Popen(
            shell, cwd=folder / "work", stdin=stdin, stdout=out, stderr=err, start_new_session=True
        )
    try:
        status = str(agent.wait(seconds))
    except subprocess.TimeoutExpired:
        status = TIMED_OUT
    finally:
        _end_everything(agent.pid)
    (folder / "status.new").write_text(status)
    (folder / "status.new").replace(folder / "status")


def _end_everything(group: int) -> None:
    """Kills the agent's process group, and then any of its processes that had left the group."""
    with contextlib.suppress(OSError):
        os.killpg(group, signal.SIGKILL)
    deadline = time.monotonic() + 10
    with contextlib.suppress(ChildProcessError):  # It is raised once no child is left.
        while time.monotonic() < deadline:
            ended_pid, _ = os.waitpid(-1, os.WNOHANG)
            if not ended_pid:
                _kill_children()
                time.sleep(0.005)


def _kill_children() -> None:
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            fields_after_name = path.read_bytes().rpartition(b") ")[2].split()
            parent_pid = int(fields_after_name[1])
            if parent_pid == os.getpid():
                os.kill(int(path.parent.name), signal.SIGKILL)


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]), sys.argv[3])
