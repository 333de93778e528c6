"""Runs a lab's job. The engine starts it as `python -m rsi_engine.training.labs JOB`."""

from importlib import import_module

import msgspec

from rsi_engine.config.labs import LABS
from rsi_engine.config.study import StudyJob
from rsi_engine.training.studies.session import Session, main


def _run_lab(session: Session, job: StudyJob) -> None:
    name = job.study.name
    seeds = job.study.seeds
    settings_type = LABS[name].settings
    if settings_type:  # Such a lab is a package, whose `lab` module runs it.
        settings = msgspec.convert(job.study.settings, settings_type)
        import_module(f"rsi_engine.training.labs.{name}.lab").run(session, seeds, settings)
    else:
        import_module(f"rsi_engine.training.labs.{name}").run(session, seeds)


main(_run_lab)
