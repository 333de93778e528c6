"""Defines the settings that the host sends to a worker when it starts."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class WorkerSettings:
    """Holds a worker's limits and folders. Candidates can see it, so it has no secrets."""

    slots: int
    memory_mb: int
    scratch_mb: int
    in_process: bool
    shares_task: bool
    site_packages: list[str]
    root: Path  # It holds `task/`, for scorers, and `slot0/`, `slot1/`…, for guests.
    max_processes: int | None = None  # This sets RLIMIT_NPROC where no container limits processes.

    @property
    def task_folder(self) -> Path:
        return self.root / "task"
