"""Scores a policy on a Gymnasium task, keeping the environments out of the policy's process."""

import math
import pickle
from typing import Any

import gymnasium as gym
import numpy as np

from rsi_sandbox.worker.common import actions, rngs
from rsi_sandbox.worker.common.channel import Channel, Connect
from rsi_sandbox.worker.common.env_ids import is_own_environment
from rsi_sandbox.worker.common.errors import ProgramFailure, summarise
from rsi_sandbox.worker.evaluators import base, environment, policy_trace, recording
from rsi_sandbox.worker.evaluators.base import ProgramResult, Request
from rsi_sandbox.worker.guests.policy import PICKLED, RAW
from rsi_sandbox.worker.guests.runtime import Guest, start_guest

Env = gym.Env[Any, Any]
_MAX_EPISODES_AT_ONCE = 128


class PolicyEvaluator(base.TaskEvaluator):
    """Steps all episodes in lockstep, with one message to the guest for each step.

    A user's own environment may keep state, so each program plays its seeds in order in one copy.
    """

    def __init__(self, task: dict[str, Any], guest: type[Guest]) -> None:
        super().__init__(task, guest)
        sample, self.note = environment.make_checked(task["env_id"], task["env_args"])
        self.description = environment.describe(sample, task["max_steps"])
        self._decode = actions.ActionDecoder(sample.action_space)
        self._spaces = pickle.dumps((sample.observation_space, sample.action_space))
        space = sample.observation_space
        self._raw_dtype = space.dtype if type(space) is gym.spaces.Box and space.shape else None
        self._raw_size = space.low.nbytes if isinstance(space, gym.spaces.Box) else 0
        self._is_own = is_own_environment(task["env_id"])
        self._reusable = environment.is_reusable(sample) and not self._is_own
        self._own_envs: list[Env] = []
        self._spare_envs: list[Env] = []
        sample.close()

    def evaluate(self, connect: Connect, request: Request, results: list[ProgramResult]) -> None:
        size = max(1, _MAX_EPISODES_AT_ONCE // len(request.programs))
        if self._is_own and not request.record:
            size = 1
            self._own_envs = [self._make_env() for _ in request.programs]
        try:
            self._run_batches(connect, request, results, size)
        finally:
            while self._own_envs:
                self._own_envs.pop().close()

    def _run_batches(
        self, connect: Connect, request: Request, results: list[ProgramResult], size: int
    ) -> None:
        for first in range(0, len(request.seeds), size):
            seeds = request.seeds[first : first + size]
            try:
                batch = self._run_batch(connect, request._replace(seeds=seeds), results)
            except ProgramFailure as failure:
                program, seed = divmod(failure.episode, len(seeds))
                failure.episode = program * len(request.seeds) + first + seed
                raise
            for episode, reported in enumerate(batch):
                results[episode // len(seeds)].metrics.append(base.numbers_in(reported))

    def _run_batch(
        self, connect: Connect, request: Request, results: list[ProgramResult]
    ) -> list[Any]:
        """Adds a batch of episodes to `results`, and returns the metrics of each episode."""
        programs, seeds, max_steps, record, own_seeds = request
        limit = min(filter(None, (self.description["max_steps"], max_steps)))
        count = len(programs) * len(seeds)
        recorder = self._make_recorder(record) if record and record != "trace" else None
        envs = self._own_envs or [recorder or self._take_env() for _ in range(count)]
        watched = [policy_trace.Watched(env) for env in envs] if record == "trace" else []
        played: list[Env] = [*watched] or envs
        lengths = [0] * count
        env_seeds = list(own_seeds) or seeds * len(programs)
        policy_seeds = [base.policy_seed(seed) for seed in seeds]
        doc = self.description["doc"]
        timeout = self.task["timeout"]
        try:
            with connect(programs, count) as channel:
                start_guest(channel, self.guest, programs, policy_seeds, self._spaces, doc, timeout)
                returns, metrics = self._play(channel, played, env_seeds, limit, lengths)
        finally:
            for episode, length in enumerate(lengths):
                result = results[episode // len(seeds)]
                result.episodes += length > 0
                result.steps += length
            if recorder:
                results[0].recording = recorder.finish()
            if self._reusable and not recorder:
                self._spare_envs += envs
            elif not self._own_envs:
                for env in envs:
                    env.close()
        for episode, total in enumerate(returns):
            if not math.isfinite(total):
                raise ProgramFailure("invalid", f"the return is {total}", episode=episode)
            results[episode // len(seeds)].scores.append(total)
        if watched:
            results[0].set_trace(policy_trace.describe(watched))
        return metrics

    def _play(
        self, channel: Channel, envs: list[Env], seeds: list[int], limit: int, lengths: list[int]
    ) -> tuple[list[float], list[Any]]:
        """Return each episode's return and metrics. `lengths` is filled in even on a failure."""
        returns = [0.0] * len(envs)
        metrics: list[Any] = [None] * len(envs)
        episode_rngs = [rngs.EpisodeRngs(seed) for seed in seeds]
        current = rngs.current
        observations = []
        for env, seed, own_rngs in zip(envs, seeds, episode_rngs, strict=True):
            current[0] = own_rngs
            observations.append(env.reset(seed=seed)[0])
        steps = [env.step for env in envs]
        live = list(range(len(envs)))
        ended = list[int]()
        for length in range(1, limit + 1):
            chosen = self._decode(channel.exchange(self._encode(live, observations, ended)), live)
            observations = []
            ended = []
            try:
                for episode, action in zip(live, chosen):  # noqa: B905 (hot loop)
                    current[0] = episode_rngs[episode]
                    observation, reward, terminated, truncated, info = steps[episode](action)
                    returns[episode] += float(reward)
                    lengths[episode] = length
                    if terminated or truncated or length == limit:
                        ended.append(episode)
                        metrics[episode] = info.get("metrics")
                    else:
                        observations.append(observation)
            except Exception as error:
                message = f"the environment refused action {action}: {summarise(error)}"
                raise ProgramFailure("invalid", message, episode=episode) from None
            if ended:
                live = [episode for episode in live if episode not in ended]
                if not live:
                    break
        channel.exchange(PICKLED + pickle.dumps(([], [])))
        return returns, metrics

    def _encode(self, live: list[int], observations: list[Any], ended: list[int]) -> bytes:
        """Encode one step's observations, as raw bytes where possible since that is fastest."""
        if self._raw_dtype is None:
            return PICKLED + pickle.dumps((live, observations))
        if not ended and getattr(observations[0], "dtype", None) == self._raw_dtype:
            try:
                step = RAW + b"".join(observations)
                if len(step) == 1 + self._raw_size * len(live):
                    return step
            except (TypeError, BufferError):  # Not all are contiguous arrays.
                pass
        return PICKLED + pickle.dumps((live, np.array(observations)))

    def _take_env(self) -> Env:
        if self._spare_envs:
            return self._spare_envs.pop()
        return self._make_env()

    def _make_env(self, **more: Any) -> Env:
        task = self.task
        return environment.make(task["env_id"], task["env_args"] | more, task["max_steps"])

    def _make_recorder(self, kind: str) -> recording.Recorder:
        try:
            env = self._make_env(render_mode="rgb_array")
        except TypeError:  # A user's class may take no such argument, and still draw.
            env = self._make_env()
        return recording.Recorder(env, kind)
