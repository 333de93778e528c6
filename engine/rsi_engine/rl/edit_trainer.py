"""A stack of DQNs that learn which edits to make, in episodes of a fixed length."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import torch

from rsi_engine.config.study import DqnSettings
from rsi_engine.rl.batched_mlp import outputs_on_host
from rsi_engine.rl.dqn import Dqn, Variant
from rsi_engine.rl.envs import Array
from rsi_engine.rl.randomness import Purpose, Uniforms
from rsi_engine.rl.replay_buffer import Replay
from rsi_engine.rl.session import Saved, check_memory


class Game(Protocol):
    choices: int
    edits: int
    cases: int
    features: Array
    """As (edits made, case, program, feature). An episode starts from program 0."""

    def step(self, cases: Array, programs: Array, edits: Array) -> tuple[Array, Array]: ...


class EditTrainer:
    def __init__(
        self,
        game: Game,
        learners: Sequence[tuple[int, Variant]],
        settings: DqnSettings,
        device: torch.device,
    ) -> None:
        self._game, self._settings = game, settings
        seeds, inputs = [seed for seed, _ in learners], game.features.shape[-1]
        depth, width = min(settings.buffer, settings.steps), 2 * inputs + 3
        check_memory(len(seeds), [inputs, *settings.hidden], settings.batch_size, depth * width)
        self.dqn = Dqn(learners, inputs, game.choices, settings, device)
        self._replay = Replay(seeds, [True] * len(seeds), 1, depth, width, device)
        self._draws = Uniforms(seeds, Purpose.ACTIONS)
        self._steps = np.zeros(1, np.int64)

    @property
    def episodes(self) -> int:
        return int(self._steps[0]) // self._game.edits

    def saved(self) -> Saved:
        draws = {"draws": self._draws.position, "replay draws": self._replay.draws.position}
        return {**self.dqn.tensors(), **draws, "steps": self._steps, "ring": self._replay.ring}

    def frozen(self) -> list[list[torch.Tensor]]:
        """For `greedy`. A checkpoint can hold it."""
        return [[part.cpu().clone() for part in layer] for layer in self.dqn.online.layers]

    @torch.inference_mode()
    def play_episode(self, epsilon: float) -> None:
        game, settings, replay = self._game, self._settings, self._replay
        first, *draws = self._draws.take(1 + game.edits).T
        cases = (first * game.cases).astype(np.int64)
        programs = np.zeros_like(cases)
        for number, draw in enumerate(draws):
            seen, step = game.features[number, cases, programs], int(self._steps[0])
            best = greedy(self.dqn.online.on_host(), seen[:, None])[:, 0]
            edits = np.where(draw < epsilon, (draw / epsilon * game.choices).astype(np.int64), best)
            programs, rewards = game.step(cases, programs, edits)
            following = game.features[number + 1, cases, programs]
            goes_on = np.full(len(cases), number + 1 < game.edits)
            replay.rows[step % len(replay.rows)] = np.column_stack(
                [seen, following, edits, rewards, goes_on]
            )
            replay.flush(step, step + 1)
            self._steps += 1
            if (updates := step + 2 - settings.batch_size) > 0:
                [places] = replay.choose(step + 1, 1, settings.batch_size)
                self.dqn.update(replay.batch(places))
                if updates % settings.target_every == 0:
                    self.dqn.copy_to_hard_targets()


def greedy(layers: Sequence[Sequence[Any]], features: Array) -> Array:
    """Each learner's best edit for each of its rows of features."""
    on_host = [(np.asarray(weights), np.asarray(biases)) for weights, biases in layers]
    return np.asarray(outputs_on_host(on_host, features)[..., :-1].argmax(2))
