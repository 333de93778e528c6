"""Runs a lab's job. The engine starts it as `python -m rsi_engine.labs JOB`."""

from importlib import import_module

import msgspec

from rsi_engine.config.labs import LABS
from rsi_engine.config.study import StudyJob
from rsi_engine.rl.session import Session, main


def _run_lab(session: Session, job: StudyJob) -> None:
    name, seeds = job.study.name, job.study.seeds
    if settings_type := LABS[name].settings:  # Such a lab is a package, whose `lab` module runs it.
        settings = msgspec.convert(job.study.settings, settings_type)
        import_module(f"rsi_engine.labs.{name}.lab").run(session, seeds, settings)
    else:
        import_module(f"rsi_engine.labs.{name}").run(session, seeds)


main(_run_lab)
