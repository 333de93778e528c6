"""Plays and learns with a stack of DQNs."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch

from rsi_engine.config.study import DqnSettings
from rsi_engine.rl import cuda_graph
from rsi_engine.rl.batched_mlp import outputs_on_host
from rsi_engine.rl.dqn import Dqn, Variant
from rsi_engine.rl.envs import Array, World
from rsi_engine.rl.episodes import Episodes
from rsi_engine.rl.randomness import Purpose, Uniforms
from rsi_engine.rl.replay_buffer import Replay
from rsi_engine.rl.session import Diverged, Saved, check_memory
from rsi_engine.util.errors import UsageError

_MOST_STEPS_UNHEARD = 256
_WILD_ERROR = 1e6
"""Times the largest reward or observation."""


class DqnTrainer:
    def __init__(
        self,
        world: World,
        learners: Sequence[tuple[int, Variant]],
        settings: DqnSettings,
        device: torch.device,
        notify: Callable[[str], None],
        lanes: int = 1,
        window: int = 20,
    ) -> None:
        """A learner has `lanes` environments, and its score is over `window` episodes."""
        if not world.choices:
            raise UsageError(
                f"DQN needs discrete actions, not {world.action_space}. For a Box, use --algo ppo."
            )
        self._world, self._settings, self._lanes = world, settings, lanes
        self.seeds = seeds = [seed for seed, _ in learners]
        depth, width = max(1, min(settings.buffer // lanes, settings.steps)), 2 * world.inputs + 3
        check_memory(
            len(seeds), [world.inputs, *settings.hidden], settings.batch_size, depth * lanes * width
        )
        self.dqn = Dqn(learners, world.inputs, world.choices, settings, device)
        self.network = self.dqn.online
        self._replay = Replay(
            seeds, [each.replay for _, each in learners], lanes, depth, width, device
        )
        self._episodes = Episodes(world, seeds, lanes, window)
        self._draws = Uniforms(seeds, Purpose.ACTIONS)
        self._counts = np.zeros(2, np.int64)
        self._update: Callable[[torch.Tensor], None] = self._update_plainly
        if device.type == "cuda":
            self._replay.ring[0].uniform_()  # Something for the graph's check to learn from.
            self._replay.ring[0, :, -3] = 0
            places = torch.zeros(len(seeds) * settings.batch_size, dtype=torch.long, device=device)
            self._update = cuda_graph.captured(
                self._update, places, self.dqn.tensors().values(), notify
            )

    @property
    def steps(self) -> int:
        return int(self._counts[0])

    @property
    def updates(self) -> int:
        return int(self._counts[1])

    def saved(self) -> Saved:
        own = {
            "counts": self._counts,
            "draws": self._draws.position,
            "replay draws": self._replay.draws.position,
        }
        return {**self.dqn.tensors(), **self._episodes.arrays(), **own, "ring": self._replay.ring}

    def restore(self) -> None:
        self._episodes.restore()

    def scores(self) -> Array:
        return self._episodes.recent_means()

    def advance(self, until: int) -> Iterator[None]:
        """Yields now and then, at points where `saved` is whole."""
        while self.steps < until:
            self._play_and_learn(min(until, self.steps + _MOST_STEPS_UNHEARD))
            self._check()
            yield

    @torch.inference_mode()
    def _play_and_learn(self, pause: int) -> None:
        settings, start = self._settings, self.steps
        explored = self._explorations(start, pause)
        while (first := self.steps) < pause:
            last = min(pause, (first // settings.burst + 1) * settings.burst)
            self._play(first, last, explored[first - start :])
            if last % settings.burst == 0 and last * self._lanes > settings.warmup:
                before = (last - settings.burst) // settings.train_every
                if updates := last // settings.train_every - before:
                    self._learn(updates)

    def _play(self, first: int, last: int, explored: Array) -> None:
        episodes, rows, size = self._episodes, self._replay.rows, self._world.inputs
        layers, stacked = (
            self.network.on_host(),
            episodes.observations.reshape(len(self.seeds), -1, size),
        )
        for step, chosen in zip(range(first, last), explored, strict=False):
            actions = outputs_on_host(layers, stacked)[..., :-1].argmax(2).ravel()
            np.copyto(actions, chosen, where=chosen >= 0)
            row = rows[step % len(rows)]
            row[:, :size], row[:, -3] = episodes.observations, actions
            rewards, terminated = episodes.step(actions, following=row[:, size:-3])
            # A time limit is not an end: the value of what follows still counts.
            row[:, -2], row[:, -1] = rewards, ~terminated
        self._replay.flush(first, last)
        self._counts[0] = last

    def _explorations(self, first: int, last: int) -> Array:
        """For each step and environment, a random action, or -1 where the greedy one is taken."""
        settings, choices = self._settings, self._world.choices
        falling = [0, max(settings.exploration * settings.steps, 1)]
        epsilons = np.interp(
            np.arange(first, last), falling, [1, max(settings.final_epsilon, 1e-12)]
        )
        draws = self._draws.take((last - first) * self._lanes).reshape(
            len(self.seeds), last - first, -1
        )
        # One draw serves twice: below ε it explores, and how far below picks the action.
        drawn = draws.swapaxes(0, 1).reshape(last - first, -1) * (choices / epsilons[:, None])
        return np.where(drawn < choices, drawn, -1).astype(np.int64)

    def _learn(self, updates: int) -> None:
        settings, done = self._settings, self.updates
        self._counts[1] = done + updates
        for number, places in enumerate(
            self._replay.choose(self.steps, updates, settings.batch_size), done + 1
        ):
            self._update(places)
            if number % settings.target_every == 0:
                self.dqn.copy_to_hard_targets()

    def _update_plainly(self, places: torch.Tensor) -> None:
        self.dqn.update(self._replay.batch(places))

    def _check(self) -> None:
        errors = self.dqn.errors.abs().amax((1, 2)).cpu().numpy()
        if not (errors < _WILD_ERROR).all():
            errors /= max(1.0, float(self._replay.ring.abs().max()))
        if len(wild := np.flatnonzero(~(errors < _WILD_ERROR) | self.network.are_wild())):
            raise Diverged(self.seeds[wild[0]], self.steps)
