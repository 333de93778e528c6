"""Trains PPO learners on rollouts of a fixed length, from several environments each."""

from collections.abc import Callable, Iterator, Sequence

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor

from rsi_engine.config.training import PPOSettings
from rsi_engine.training.algorithms import cuda_graph, ppo, sparse_rewards
from rsi_engine.training.algorithms.batched_mlp import check_memory, forward_numpy, require_stable
from rsi_engine.training.algorithms.sampling import action_noise
from rsi_engine.training.algorithms.stage import StateDict
from rsi_engine.training.algorithms.trainer import Policies
from rsi_engine.training.environments.envs import EnvSpec, require_finite
from rsi_engine.training.environments.episodes import EpisodeRunner
from rsi_engine.training.environments.normalising import LIMIT, Normaliser
from rsi_engine.training.environments.randomness import Stream, generator
from rsi_engine.training.environments.vector_envs import Array

_MEASURES = ("policy loss", "value loss", "entropy", "KL divergence")
_WINDOW = 20
_MAX_STEPS_PER_YIELD = 64
_PROBING_STEPS = 16
_MAX_BOUND = 1e6  # An action's bound that is larger than this counts as no bound.


class PPOTrainer:
    """Collects a rollout, learns from it in minibatches, and repeats.

    Arrays of the rollout are shaped (steps, learners × environments, ...). The learning rate falls
    over `settings.steps`, and then stays as it is.
    """

    def __init__(
        self,
        env: EnvSpec,
        seeds: Sequence[int],
        settings: PPOSettings,
        device: torch.device,
        warn: Callable[[str], None],
    ) -> None:
        self._env = env
        self.seeds = seeds
        self._settings = settings
        self._device = device
        learners = len(seeds)
        length = max(1, min(settings.rollout, settings.steps // settings.envs))
        rows = length * settings.envs
        check_memory(learners, [env.obs_size, *settings.hidden], rows)
        self.episodes = EpisodeRunner(env, seeds, settings.envs, _WINDOW)
        self._ppo = ppo.PPO(seeds, env.obs_size, env.action_size, env.is_discrete, settings, device)
        self.network = self._ppo.actor
        self._normaliser = Normaliser(
            env, learners, settings.envs, settings.gamma, settings.normalise
        )
        self._middles, self._radii = _action_ranges(env)

        # The rollout that is being collected.
        shape = (length, learners * settings.envs)
        self._obs = np.zeros((*shape, env.obs_size), np.float32)
        self._next_obs = np.zeros_like(self._obs)
        self._actions = np.zeros((*shape, env.action_size), np.float32)
        self._rewards = np.zeros(shape)
        self._terminated = np.zeros(shape, bool)
        self._ended = np.zeros(shape, bool)
        self._noise = np.empty(0)
        self._noise_number = -1
        self._has_probed = False

        self._counts = np.zeros(2, np.int64)  # A learner's steps, and each environment's.
        self._measured = np.full((len(_MEASURES), learners), np.nan)
        self._minibatches = max(1, round(rows / settings.batch_size))
        self._rows = torch.zeros(learners, rows, sum(self._ppo.columns), device=device)
        self._update: cuda_graph.Update = self._update_on
        if device.type == "cuda":
            self._rows.uniform_()  # Checking the graph needs something to learn from.
            indices = torch.arange(learners * (rows // self._minibatches), device=device)
            state = self._ppo.state_dict().values()
            self._update = cuda_graph.capture(self._update, indices, state, warn)

    @property
    def steps(self) -> int:
        """Counts the steps that each learner has had, over all of its environments."""
        return int(self._counts[0])

    def state_dict(self) -> StateDict:
        """Returns the arrays that hold all of the progress, with the unfinished rollout."""
        return {
            **self._ppo.state_dict(),
            **self.episodes.state_dict(),
            **self._normaliser.state_dict(),
            "obs": self._obs,
            "next obs": self._next_obs,
            "actions": self._actions,
            "terminated": self._terminated,
            "ended": self._ended,
            "rewards": self._rewards,
            "counts": self._counts,
            "measured": self._measured,
        }

    def restore(self) -> None:
        """Rebuilds the environments and the scales, once a resume has filled the arrays."""
        self.episodes.restore()
        self._normaliser.refresh()

    def policies(self) -> Policies:
        """Returns the policies as they are now, with a Box's actions in its own units."""
        *hidden, (weights, biases) = self.network.numpy_layers()
        if not self._env.is_discrete:
            means = slice(self._env.action_size)
            weights = weights.copy()
            biases = biases.copy()
            weights[..., means] *= self._radii
            biases[..., means] = biases[..., means] * self._radii + self._middles
        layers = [*hidden, (weights, biases)]
        scaling = self._normaliser
        return Policies(layers, scaling.mean, scaling.scale, scaling.limits, tanh=True)

    def measures(self) -> dict[str, Array]:
        """Returns each learner's latest value for each curve."""
        return self.episodes.measures() | dict(zip(_MEASURES, self._measured, strict=True))

    def train_until(self, step: int) -> Iterator[None]:
        """Trains up to this step, and yields wherever a checkpoint may be taken."""
        envs = self._settings.envs
        length = len(self._obs)
        goal = step // envs  # Like `start` and `end`, this counts the steps of one environment.
        while self.steps < step:
            start = int(self._counts[1])
            end_of_rollout = (start // length + 1) * length
            end = min(goal, end_of_rollout, start + _MAX_STEPS_PER_YIELD)
            self._collect(start, end)
            # At the goal, a remainder too small to step every environment counts as done.
            self._counts[0] = step if end == goal else end * envs
            self._counts[1] = end
            if end == end_of_rollout:
                self._learn(end // length)
            yield

    def _collect(self, start: int, end: int) -> None:
        """Plays these steps of every environment. They all lie in one rollout."""
        episodes = self.episodes
        env = self._env
        layers = self.network.numpy_layers()
        obs = episodes.obs.reshape(len(self.seeds), -1, env.obs_size)  # Each step overwrites it.
        rollout, first = divmod(start, len(self._obs))
        noise = self._noise_of(rollout)
        one_hot = np.eye(env.action_size if env.is_discrete else 0)
        for n in range(first, first + end - start):
            if n >= _PROBING_STEPS and not self._has_probed:
                self._hold_noise_where_sparse()
            self._obs[n] = episodes.obs
            outputs = forward_numpy(layers, self._normaliser.scaled(obs), tanh=True)
            outputs = outputs.reshape(len(episodes.obs), -1)
            if env.is_discrete:
                actions = (outputs + noise[n]).argmax(1)
                self._actions[n] = one_hot[actions]
            else:
                means = outputs[:, : env.action_size]
                log_stds = outputs[:, env.action_size :] + ppo.LOG_STD_START
                stds = np.exp(log_stds.clip(*ppo.LOG_STD_RANGE))
                self._actions[n] = means + stds * noise[n]
                actions = self._middles + self._radii * self._actions[n]
            stepped = episodes.step(actions, self._next_obs[n])
            self._rewards[n], self._terminated[n], self._ended[n] = stepped

    def _noise_of(self, rollout: int) -> Array:
        """Returns a whole rollout's noise, which depends only on the seeds and its number."""
        if rollout != self._noise_number:
            rngs = [generator(seed, Stream.ACTIONS, rollout) for seed in self.seeds]
            self._noise = np.hstack(
                [action_noise(self._env, rng, len(self._obs), self._settings.envs) for rng in rngs]
            )
            self._noise_number = rollout
            self._has_probed = False
        return self._noise

    def _hold_noise_where_sparse(self) -> None:
        """Holds the rest of a learner's noise, if this rollout has begun with nothing but costs."""
        self._has_probed = True
        for copies in self._paying_only_costs(_PROBING_STEPS).values():
            sparse_rewards.hold_over_time(self._noise[_PROBING_STEPS:, copies])

    def _paying_only_costs(self, steps: int) -> dict[int, slice]:
        """Maps each learner whose first steps met only a cost of Box actions to its copies."""
        if self._env.is_discrete:
            return {}
        envs = self._settings.envs
        found = {}
        for learner in range(len(self.seeds)):
            copies = slice(learner * envs, (learner + 1) * envs)
            actions = self._actions[:steps, copies]
            rewards = self._rewards[:steps, copies]
            # An ending may be the task's goal, so such a rollout is learnt from.
            has_ending = self._terminated[:steps, copies].any()
            if not has_ending and sparse_rewards.is_only_cost(actions, rewards):
                found[learner] = copies
        return found

    @torch.inference_mode()
    def _learn(self, rollout: int) -> None:
        """Learns from the finished rollout. Rollouts are numbered from 1 here."""
        settings = self._settings
        self._prepare_rows()
        earlier_steps = (rollout - 1) * self._rows.shape[1]
        lr_share = np.interp(earlier_steps, [0, settings.steps], [1, settings.final_lr])
        self._ppo.scale_lr(float(lr_share))
        for indices in self._shuffled_minibatches(rollout):
            self._update(indices)
        self._measured[:] = self._ppo.measures(self._rows).cpu().numpy()
        require_stable(self.network.has_diverged(), self.seeds, self.steps)

    def _shuffled_minibatches(self, rollout: int) -> Tensor:
        """Returns a row for each update of each epoch: the indices of every learner's minibatch."""
        learners, rows, _ = self._rows.shape
        size = rows // self._minibatches
        in_order = np.tile(np.arange(rows), (self._settings.epochs, 1))
        shuffled = []
        for learner, seed in enumerate(self.seeds):
            rng = generator(seed, Stream.REPLAY, rollout)
            shuffled.append(rng.permuted(in_order, axis=1) + learner * rows)
        used = np.stack(shuffled)[..., : size * self._minibatches]
        by_update = used.reshape(learners, -1, size).swapaxes(0, 1)
        return torch.from_numpy(by_update.reshape(-1, learners * size)).to(self._device)

    def _prepare_rows(self) -> None:
        """Turns the rollout into rows to learn from, with scales that take it into account."""
        require_finite(self._obs, self._next_obs, self._rewards)
        actions = self._tensor(self._by_learner(self._actions))
        # The actions' probabilities come first, since they were taken under the old scales.
        log_probs = self._ppo.log_probs(self._inputs(self._obs), actions)
        self._normaliser.update(self._obs, self._rewards, self._ended)

        obs = self._inputs(self._obs)
        values = self._ppo.values(obs).cpu().numpy()
        advantages = self._advantages(values)
        returns = advantages + values
        centred = advantages - advantages.mean(1, keepdims=True)
        standardised = centred / (advantages.std(1, keepdims=True) + 1e-8)
        for learner in self._paying_only_costs(len(self._obs)):
            # Learning from costs alone would teach it to stand still, and to stop exploring.
            standardised[learner] = 0
        columns = [obs, actions, log_probs, self._tensor(standardised), self._tensor(returns)]
        self._rows.copy_(torch.cat(columns, 2))

    def _advantages(self, values: Array) -> Array:
        """Returns each row's generalised advantage estimate, given its state's value."""
        settings = self._settings
        rewards = self._by_learner(self._rewards) * self._normaliser.reward_scale
        if settings.normalise in ("both", "rewards"):
            rewards = rewards.clip(-LIMIT, LIMIT)
        # δ = r + γ · V(s′) − V(s). A time limit is not terminal, so there V(s′) still counts.
        next_values = self._ppo.values(self._inputs(self._next_obs)).cpu().numpy()
        next_values = next_values * ~self._by_learner(self._terminated)
        td_errors = rewards + settings.gamma * next_values - values
        decay = settings.gamma * settings.gae_lambda
        return self._by_learner(ppo.advantages_of(self._by_step(td_errors), self._ended, decay))

    def _update_on(self, indices: Tensor) -> None:
        learners, _, width = self._rows.shape
        rows = self._rows.view(-1, width).index_select(0, indices)
        self._ppo.update(rows.view(learners, -1, width))

    def _by_learner(self, array: Array) -> Array:
        """Rearranges an array of the rollout as (learners, rows, columns)."""
        shape = (len(array), len(self.seeds), self._settings.envs, -1)
        return array.reshape(shape).swapaxes(0, 1).reshape(*self._rows.shape[:2], -1)

    def _by_step(self, column: Array) -> Array:
        """Undoes `_by_learner`, for an array with one column."""
        by_step = column.reshape(len(self.seeds), len(self._obs), -1).swapaxes(0, 1)
        return by_step.reshape(self._ended.shape)

    def _inputs(self, obs: Array) -> Tensor:
        """Returns a rollout's observations as the networks take them, by the current scales."""
        return self._tensor(self._normaliser.scaled(self._by_learner(obs)))

    def _tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array.astype(np.float32)).to(self._device)


def _action_ranges(env: EnvSpec) -> tuple[Array, Array]:
    """Returns the middle and half the width of each number's range, which the actor sees as ±1."""
    space = env.action_space
    if not isinstance(space, gym.spaces.Box):
        return np.zeros((), np.float32), np.ones((), np.float32)
    low = space.low.ravel()
    high = space.high.ravel()
    is_bounded = (np.abs(low) < _MAX_BOUND) & (np.abs(high) < _MAX_BOUND)
    low = np.where(is_bounded, low, -1)
    high = np.where(is_bounded, high, 1)
    middles = (high + low) / 2
    radii = (high - low) / 2
    return middles.astype(np.float32), radii.astype(np.float32)
