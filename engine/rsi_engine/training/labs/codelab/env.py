"""Makes an RL environment from a table of timings: an edit is kept if it speeds the program up."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from rsi_engine.training.environments.vector_envs import Array
from rsi_engine.training.labs.codelab.programs import EDITS, Program, every_program
from rsi_engine.training.labs.codelab.suites import Suite, Workload


class Episodes(NamedTuple):
    """Holds what several players, such as the seeds of an arm, did on every workload."""

    log_speedups: Array  # It is shaped (player, workload).
    edits: Array  # It is shaped (player, workload, step).


class EditEnv:
    """Plays edits on each workload. `seconds` is (workload, program), and infinite if wrong."""

    def __init__(
        self, suite: Suite, workloads: Sequence[Workload], seconds: Array, clip: float | None = None
    ) -> None:
        self.workloads = workloads
        self.programs = every_program(suite.kernels)
        self.num_actions = len(EDITS)
        self.num_workloads = len(workloads)
        self.episode_length = suite.edits
        self._clip = clip
        self.seconds = seconds[:, : len(self.programs)]
        self.next_program = _edit_table(self.programs, suite.kernels)
        self.obs_table = _obs_table(suite, workloads, self.programs)

    def step(self, workloads: Array, programs: Array, edits: Array) -> tuple[Array, Array]:
        """Returns the programs kept, and rewards: the log speed-up kept, or clipped if `clip`."""
        tried = self.next_program[programs, edits]
        gains = np.log(self.seconds[workloads, programs]) - np.log(self.seconds[workloads, tried])
        rewards = gains.clip(0) if self._clip is None else gains.clip(-self._clip, self._clip)
        return np.where(gains > 0, tried, programs), rewards

    def play(self, policy: Callable[[Array, int], Array], players: int) -> Episodes:
        """Plays `policy(obs, step)`, where `obs` is shaped (player, workload, feature)."""
        workloads = np.arange(self.num_workloads)
        programs = np.zeros((players, self.num_workloads), np.int64)
        chosen = []
        for step in range(self.episode_length):
            edits = policy(self.obs_table[step, workloads, programs], step)
            edits = np.broadcast_to(edits, programs.shape)
            chosen.append(edits)
            programs, _ = self.step(workloads, programs, edits)
        speedups = self.seconds[:, 0] / self.seconds[workloads, programs]
        return Episodes(np.log(speedups), np.stack(chosen, 2))

    def follow(self, edits: Array) -> Episodes:
        """Plays edits that were chosen beforehand, shaped (player, workload or 1, step)."""
        return self.play(lambda _, step: edits[..., step], len(edits))

    def best_sequences(self) -> tuple[Array, Array]:
        """Tries every sequence of edits. Returns the best overall, and each workload's own best."""
        every = np.array(list(itertools.product(range(len(EDITS)), repeat=self.episode_length)))
        gains = self.follow(every[:, None]).log_speedups
        best_overall = every[gains.mean(1).argmax()]
        best_for_each = every[gains.argmax(0)]
        return best_overall[None, None], best_for_each[None]  # Shaped as `follow` takes them.


def _edit_table(programs: list[Program], kernels: int) -> Array:
    """Returns the number of the program that each edit leads to, shaped (program, edit)."""
    rows = []
    for program in programs:
        rows.append([programs.index(program.edited(edit, kernels)) for edit in EDITS.values()])
    return np.array(rows)


def _obs_table(suite: Suite, workloads: Sequence[Workload], programs: list[Program]) -> Array:
    """Returns every observation, shaped (edits made, workload, program, feature)."""
    rows = [
        suite.features(workload, program, edits_left)
        for edits_left in reversed(range(suite.edits + 1))
        for workload in workloads
        for program in programs
    ]
    return np.array(rows, np.float32).reshape(suite.edits + 1, len(workloads), len(programs), -1)
