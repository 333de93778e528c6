"""Trains DQN learners on a Gymnasium environment: acts ε-greedily, stores steps and updates."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from rsi_engine.config.training import DQNSettings
from rsi_engine.training.algorithms import cuda_graph
from rsi_engine.training.algorithms.batched_mlp import check_memory, forward_numpy, require_stable
from rsi_engine.training.algorithms.dqn import DQN, Learners
from rsi_engine.training.algorithms.replay_buffer import (
    ACTION,
    NOT_DONE,
    REWARD,
    PrioritisedBuffer,
    ReplayBuffer,
    row_width,
)
from rsi_engine.training.algorithms.stage import StateDict
from rsi_engine.training.algorithms.trainer import Policies
from rsi_engine.training.environments.envs import EnvSpec, require_finite
from rsi_engine.training.environments.episodes import EpisodeRunner
from rsi_engine.training.environments.normalising import Normaliser
from rsi_engine.training.environments.randomness import Stream, UniformStream
from rsi_engine.training.environments.vector_envs import Array
from rsi_engine.util.errors import UsageError

_MAX_STEPS_PER_YIELD = 256
_MAX_TD_ERROR = 1e6  # As a multiple of the largest reward or observation.
_FIRST_CORRECTION = 0.4  # Prioritised replay's β grows from this to 1.


class DQNTrainer:
    """Trains learners on `num_envs` environments each, and scores their last `window` episodes.

    Schedules follow `settings.steps`, even if `total_steps` lets training go on beyond that.
    """

    def __init__(
        self,
        env: EnvSpec,
        learners: Learners,
        settings: DQNSettings,
        device: torch.device,
        warn: Callable[[str], None],
        num_envs: int = 1,
        window: int = 20,
        total_steps: int | None = None,
    ) -> None:
        if not env.is_discrete:
            raise UsageError(
                f"DQN needs discrete actions, not {env.action_space}. For a Box, use --algo ppo."
            )
        self._env = env
        self._settings = settings
        self._num_envs = num_envs
        self.seeds = [seed for seed, _ in learners]
        count = len(learners)
        capacity = max(1, min(settings.buffer // num_envs, total_steps or settings.steps))
        width = row_width(env.obs_size)
        buffered = capacity * num_envs * width
        check_memory(count, [env.obs_size, *settings.hidden], settings.batch_size, buffered)

        self.episodes = EpisodeRunner(env, self.seeds, num_envs, window)
        self.dqn = DQN(learners, env.obs_size, env.action_size, settings, device)
        self.network = self.dqn.online
        self._average = self.network.weights.clone()
        buffer_class = PrioritisedBuffer if settings.prioritised else ReplayBuffer
        self._buffer = buffer_class(learners, num_envs, capacity, width, device)
        self._normaliser = Normaliser(env, count, num_envs, settings.gamma, settings.normalise)
        self._scaler = _BatchScaler(self._normaliser, device)
        self._draws = UniformStream(self.seeds, Stream.ACTIONS)
        self._counts = np.zeros(2, np.int64)  # Steps and updates.
        self._update: cuda_graph.Update = self._update_on
        if device.type == "cuda":
            self._update = self._captured_update(device, warn)

    def _captured_update(
        self, device: torch.device, warn: Callable[[str], None]
    ) -> cuda_graph.Update:
        # Checking the graph needs a transition to learn from, whose action is valid.
        self._buffer.ring[0].uniform_()
        self._buffer.ring[0, :, ACTION] = 0
        self._scaler.refresh()
        size = len(self.seeds) * self._settings.batch_size
        indices = torch.zeros(size, dtype=torch.long, device=device)
        state = [each for each in self.state_dict().values() if isinstance(each, Tensor)]
        return cuda_graph.capture(self._update_on, indices, state, warn)

    @property
    def steps(self) -> int:
        """Counts the steps that each environment has taken."""
        return int(self._counts[0])

    @property
    def updates(self) -> int:
        """Counts the gradient steps that each learner has taken."""
        return int(self._counts[1])

    def state_dict(self) -> StateDict:
        """Returns the arrays that hold all of the progress."""
        return {
            **self.dqn.state_dict(),
            **self._buffer.state_dict(),
            **self.episodes.state_dict(),
            **self._normaliser.state_dict(),
            "counts": self._counts,
            "draws": self._draws.position,
            "average": self._average,
            "errors": self.dqn.td_errors,
            "q values": self.dqn.q_values,
        }

    def restore(self) -> None:
        """Rebuilds the environments, the scales and the device's replay, after a resume."""
        self.episodes.restore()
        self._normaliser.refresh()
        self._buffer.flush(0, self.steps)

    def policies(self) -> Policies:
        """Returns the greedy policies, with averaged weights if `average_over` is set."""
        weights = self._average if self._settings.average_over else self.network.weights
        layers = self.network.split_numpy(weights.cpu())
        scaling = self._normaliser
        return Policies(layers, scaling.mean, scaling.scale, scaling.limits)

    def measures(self) -> dict[str, Array]:
        """Returns each learner's latest value for each curve."""
        own = {"exploration rate": np.full(len(self.seeds), self._epsilons(self.steps))}
        if self.updates:
            q_values = self.dqn.q_values.mean((1, 2)).cpu().numpy()
            own["loss"] = self.dqn.losses().cpu().numpy()
            own["Q-value"] = q_values / self._normaliser.reward_scale.ravel()
        return self.episodes.measures() | own

    def train_until(self, step: int) -> Iterator[None]:
        """Trains up to this step, and yields wherever a checkpoint may be taken."""
        while self.steps < step:
            self._collect_and_learn(min(step, self.steps + _MAX_STEPS_PER_YIELD))
            self._check_divergence()
            yield

    @torch.inference_mode()
    def _collect_and_learn(self, until: int) -> None:
        settings = self._settings
        first_step = self.steps
        random_actions = self._random_actions(first_step, until)
        # A block of steps must not overwrite the rows that its n-step returns still lengthen.
        longest = max(1, settings.buffer // self._num_envs - settings.n_step)
        while self.steps < until:
            start = self.steps
            end_of_burst = (start // settings.burst + 1) * settings.burst
            end = min(until, end_of_burst, start + longest)
            self._collect(start, end, random_actions[start - first_step : end - first_step])
            is_warm = end * self._num_envs > settings.warmup
            if end == end_of_burst and is_warm:
                due_earlier = (end - settings.burst) // settings.train_every
                updates = end // settings.train_every - due_earlier
                if updates:
                    self._learn(updates)

    def _collect(self, start: int, end: int, random_actions: Array) -> None:
        """Plays these steps of every environment, and stores their transitions."""
        episodes = self.episodes
        rows = self._buffer.rows
        size = self._env.obs_size
        layers = self.network.numpy_layers()
        obs = episodes.obs.reshape(len(self.seeds), -1, size)  # Each step overwrites it.
        scaled = self._normaliser.scaled
        ages = np.empty(random_actions.shape, np.int64)
        ended = np.empty(random_actions.shape, bool)
        for n, explored in enumerate(random_actions):
            actions = forward_numpy(layers, scaled(obs))[..., :-1].argmax(2).ravel()
            np.copyto(actions, explored, where=explored >= 0)
            ages[n] = episodes.lengths()
            row = rows[(start + n) % len(rows)]
            row[:, :size] = episodes.obs
            row[:, ACTION] = actions
            rewards, terminated, ended[n] = episodes.step(actions, next_obs=row[:, size:ACTION])
            row[:, REWARD] = rewards
            # A time limit is not terminal: the value of the next state still counts.
            row[:, NOT_DONE] = ~terminated
        self._finish_storing(start, end, ages, ended)
        self._counts[0] = end

    def _finish_storing(self, start: int, end: int, ages: Array, ended: Array) -> None:
        """Checks the new rows, updates the scales by them, and makes them ready to be sampled."""
        settings = self._settings
        buffer = self._buffer
        new = buffer.rows[np.arange(start, end) % len(buffer.rows)]
        require_finite(new)
        self._normaliser.update(new[..., : self._env.obs_size], new[..., REWARD], ended)
        buffer.lengthen_returns(start, ages, settings.n_step, settings.gamma)
        buffer.flush(start - settings.n_step + 1, end)
        if isinstance(buffer, PrioritisedBuffer):
            buffer.forget(start, end)

    def _epsilons(self, steps: Array | int) -> Array:
        """Returns ε at these steps. It falls in a straight line from 1, and then stays."""
        settings = self._settings
        decay_steps = max(settings.exploration * settings.steps, 1)
        # It must not be zero, since `_random_actions` divides by it.
        final_epsilon = max(settings.final_epsilon, 1e-12)
        return np.asarray(np.interp(steps, [0, decay_steps], [1, final_epsilon]))

    def _random_actions(self, start: int, end: int) -> Array:
        """Returns a random action for each step and environment, or -1 for the greedy one."""
        num_actions = self._env.action_size
        count = end - start
        epsilons = self._epsilons(np.arange(start, end))
        draws = self._draws.take(count * self._num_envs).reshape(len(self.seeds), count, -1)
        by_step = draws.swapaxes(0, 1).reshape(count, -1)
        # One draw serves twice: below ε it explores, and how far below picks the action.
        scaled = by_step * (num_actions / epsilons[:, None])
        return np.where(scaled < num_actions, scaled, -1).astype(np.int64)

    def _learn(self, updates: int) -> None:
        """Makes a burst of updates, and then moves the average of the weights."""
        settings = self._settings
        self._scaler.refresh()
        if isinstance(self._buffer, PrioritisedBuffer):
            correction = np.interp(self.steps, [0, settings.steps], [_FIRST_CORRECTION, 1])
            self._buffer.correction.fill_(correction)
        batches = self._buffer.sample(self.steps, updates, settings.batch_size)
        for number, indices in enumerate(batches, self.updates + 1):
            self._update(indices)
            if number % settings.target_every == 0:
                self.dqn.sync_hard_targets()
        self._counts[1] += updates
        if settings.average_over:
            # Early on the average is shorter, so that it soon forgets the first weights.
            span = min(settings.average_over / settings.train_every, self.updates / 10)
            self._average.lerp_(self.network.weights, min(1.0, updates / span))

    def _update_on(self, indices: Tensor) -> None:
        buffer = self._buffer
        batch = buffer.batch(indices)
        self._scaler.apply(batch)
        if isinstance(buffer, PrioritisedBuffer):
            self.dqn.update(batch, buffer.weights(indices))
            buffer.reprioritise(indices, self.dqn.td_errors)
        else:
            self.dqn.update(batch)

    def _check_divergence(self) -> None:
        errors = self.dqn.td_errors.abs().amax((1, 2)).cpu().numpy()
        if not (errors < _MAX_TD_ERROR).all():  # Only then is a pass over the buffer worth it.
            errors /= max(1.0, float(self._buffer.ring.abs().max()))
        is_small = errors < _MAX_TD_ERROR  # This is false for a NaN too.
        require_stable(~is_small | self.network.has_diverged(), self.seeds, self.steps)


class _BatchScaler:
    """Normalises sampled batches on the device, since replay holds what really happened."""

    def __init__(self, normaliser: Normaliser, device: torch.device) -> None:
        self._normaliser = normaliser
        learners, _, obs_size = normaliser.mean.shape
        self._shifts = torch.zeros(learners, 1, row_width(obs_size), device=device)
        self._scales = torch.ones_like(self._shifts)
        limits = np.full(row_width(obs_size), np.inf, np.float32)
        limits[:ACTION] = np.tile(normaliser.limits, 2)
        self._highest = torch.from_numpy(limits).to(device)
        self._lowest = -self._highest

    def refresh(self) -> None:
        """Copies the normaliser's current scales to the device, with one for each column."""
        normaliser = self._normaliser
        if not normaliser.is_on:
            return
        zero = np.zeros_like(normaliser.reward_scale)
        one = np.ones_like(normaliser.reward_scale)
        shifts = np.dstack([normaliser.mean, normaliser.mean, zero, zero, zero])
        scales = np.dstack([normaliser.scale, normaliser.scale, one, normaliser.reward_scale, one])
        self._shifts.copy_(torch.from_numpy(shifts))
        self._scales.copy_(torch.from_numpy(scales))

    def apply(self, batch: Tensor) -> None:
        """Normalises a batch in place."""
        if self._normaliser.is_on:
            batch.sub_(self._shifts).mul_(self._scales).clamp_(self._lowest, self._highest)
