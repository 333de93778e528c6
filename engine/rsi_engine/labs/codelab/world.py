"""Editing as a game on a table of times: an edit is kept only if its program is faster."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from rsi_engine.labs.codelab.programs import EDITS, every_program
from rsi_engine.labs.codelab.suites import Suite, Workload
from rsi_engine.rl.envs import Array

Chooser = Callable[[Array, int], Array]
"""From features, as (player, workload, feature), and the edit's number, to each one's edit."""


class EditWorld:
    choices = len(EDITS)

    def __init__(
        self,
        suite: Suite,
        workloads: Sequence[Workload],
        seconds: ArrayLike,
        clip: float | None = None,
    ) -> None:
        """With a `clip`, the reward is the published one. With none, it is the gain kept."""
        self.workloads, self.programs = workloads, every_program(suite.kernels)
        self.edits, self.cases, self._clip = suite.edits, len(workloads), clip
        self.seconds = np.asarray(seconds)[:, : len(self.programs)]
        self.moves = np.array(
            [
                [self.programs.index(each.edited(edit, suite.kernels)) for edit in EDITS.values()]
                for each in self.programs
            ]
        )
        self.features = np.array(
            [
                [
                    [suite.features(workload, each, suite.edits - n) for each in self.programs]
                    for workload in workloads
                ]
                for n in range(suite.edits + 1)
            ],
            np.float32,
        )

    def step(self, cases: Array, programs: Array, edits: Array) -> tuple[Array, Array]:
        """The programs that stand afterwards, and the rewards."""
        tried = self.moves[programs, edits]
        gains = np.log(self.seconds[cases, programs]) - np.log(self.seconds[cases, tried])
        rewards = gains.clip(0) if self._clip is None else gains.clip(-self._clip, self._clip)
        return np.where(gains > 0, tried, programs), rewards

    def play(self, choose: Chooser, players: int) -> tuple[Array, Array]:
        """Log speed-ups, as (player, workload); and edits, as (player, workload, number)."""
        cases = np.arange(self.cases)
        programs, chosen = np.zeros((players, self.cases), np.int64), []
        for number in range(self.edits):
            edits = choose(self.features[number, cases, programs], number)
            chosen.append(np.broadcast_to(edits, programs.shape))
            programs, _ = self.step(cases, programs, chosen[-1])
        return np.log(self.seconds[:, 0] / self.seconds[cases, programs]), np.stack(chosen, 2)

    def follow(self, edits: Array) -> tuple[Array, Array]:
        """Plays edits that are given as (player, workload or 1, number)."""
        return self.play(lambda _, number: edits[..., number], len(edits))

    def best_sequences(self) -> tuple[Array, Array]:
        """Of all there are: the best over all workloads, and the best for each. For `follow`."""
        every = np.array(list(itertools.product(range(self.choices), repeat=self.edits)))
        gains, _ = self.follow(every[:, None])
        return every[gains.mean(1).argmax()][None, None], every[gains.argmax(0)][None]
