"""Defines the settings that the engine sends to a worker, the process inside a sandbox."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class WorkerSettings:
    """Holds a worker's limits and folders. Candidates can see it, so it has no secrets."""

    slots: int  # So many programs are scored at once.
    memory_mb: int
    scratch_mb: int
    in_process: bool  # Whether the score is computed in the candidate's own process.
    shares_task: bool  # Whether a candidate may read the task's files.
    site_packages: list[str]
    root: Path  # It holds the task's files in `task/`, and each slot's scratch in `slot0/`…
    max_processes: int | None = None  # This sets RLIMIT_NPROC where no container limits processes.

    @property
    def task_folder(self) -> Path:
        return self.root / "task"
