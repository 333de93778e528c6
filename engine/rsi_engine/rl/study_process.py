"""Sets up the child process in which a training run or a lab runs, and reports how it ended."""

import contextlib
import os
import sys
from collections.abc import Callable
from pathlib import Path

import msgspec
import numpy as np

from rsi_engine.config.study import StudyJob
from rsi_engine.core import events
from rsi_engine.rl import devices
from rsi_engine.rl.session import Session, StopRequested
from rsi_engine.storage.run_folder import RunFolder
from rsi_engine.util.errors import RunError


def main(run: Callable[[Session, StudyJob], None]) -> None:
    """Calls `run` on the job in `sys.argv` and exits. The working directory is the run's folder."""
    # Only this private copy of stdout reaches the engine, whatever an environment prints.
    out = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    job, folder = msgspec.json.decode(sys.argv[1], type=StudyJob), RunFolder(Path.cwd())
    sys.path.insert(0, str(folder.task))
    np.seterr(all="ignore")  # The trainers check for divergence, and give a clearer message.
    try:
        devices.use_threads(job.study.threads)
        device = devices.choose(job.study.device)
        session = Session(out, sys.stdin.fileno(), folder.checkpoints, job.checkpoint, device)
        with contextlib.suppress(StopRequested):
            run(session, job)
            session.emit(events.Stopped(status="finished", reason="done"))
    except RunError as error:
        out.write(msgspec.json.encode([events.Stopped.by(error)]) + b"\n")
    out.close()
    os._exit(0)  # Unloading torch takes a second, and nothing needs it.
