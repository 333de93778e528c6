"""Makes a sandbox that a test starts itself, and has it score programs."""

from rsi_sandbox.jobs import ProgramJob
from rsi_sandbox.pool import WorkerPool
from rsi_sandbox.program_worker import ProgramWorker


def program_sandbox(backend, scoring, resources, notify):
    return WorkerPool([ProgramWorker(backend, scoring, resources)], backend.name, notify)


def job(programs, seeds, max_steps=None):
    return ProgramJob(tuple(programs), max_steps, seeds=tuple(seeds))
