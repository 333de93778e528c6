"""`python -m rsi_engine.rl`: a study's process, in a run's folder. `studies.py` starts it."""

import contextlib
import importlib
import os
import sys
from pathlib import Path

import msgspec
import numpy as np

from rsi_engine.config.study import LAB_SETTINGS
from rsi_engine.core import events
from rsi_engine.rl import devices, train
from rsi_engine.rl.envs import World
from rsi_engine.rl.session import Session, Stopping
from rsi_engine.runner.study_run import Job
from rsi_engine.storage.run_folder import RunFolder
from rsi_engine.util.errors import RunError


def main() -> None:
    # Only this private copy of stdout reaches the engine, whatever an environment prints.
    out = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    job, folder = msgspec.json.decode(sys.argv[1], type=Job), RunFolder(Path.cwd())
    sys.path.insert(0, str(folder.task))
    np.seterr(all="ignore")  # Divergence is looked for, and gets a message of its own.
    try:
        devices.use_threads(job.study.threads)
        session = Session(
            out, 0, folder.checkpoints, job.checkpoint, devices.choose(job.study.device)
        )
        with contextlib.suppress(Stopping):
            if job.study.kind == "train":
                world = World(job.env_id, job.evaluation.env_args, job.evaluation.max_steps)
                train.run(session, job.study, world, job.evaluation)
            else:
                lab = importlib.import_module(
                    f"rsi_engine.labs.{job.study.name}" + ".lab" * (job.study.name in LAB_SETTINGS)
                )
                kind = LAB_SETTINGS.get(job.study.name)
                settings = [msgspec.convert(job.study.settings, kind)] if kind else []
                lab.run(session, job.study.seeds, *settings)
            session.tell(events.Stopped(status="finished", reason="done"))
    except RunError as error:
        out.write(msgspec.json.encode([events.Stopped.by(error)]) + b"\n")
    out.close()
    os._exit(0)  # Unloading torch takes a second, and nothing needs it.


main()
