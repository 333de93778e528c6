"""The scorer's side of a Gymnasium task: steps every episode in lockstep with one guest."""

import math
import pickle
from typing import Any

import gymnasium as gym
import numpy as np

from rsi_sandbox.worker import actions, environment, guest, rngs
from rsi_sandbox.worker.failure import ProgramFailure, summarise
from rsi_sandbox.worker.link import Connect, Link
from rsi_sandbox.worker.policy_guest import PICKLED, RAW, Players
from rsi_sandbox.worker.recording import Recorder
from rsi_sandbox.worker.referee import Match, Tally, mean_metrics, policy_seed

Env = gym.Env[Any, Any]
_EPISODES_AT_ONCE = 128


class PolicyReferee:
    plays_together = True

    def __init__(self, task: dict[str, Any]) -> None:
        self._task = task
        sample = environment.make_checked(task["env_id"], task["env_args"])
        self._description = environment.describe(sample, task["max_steps"])
        self._decode = actions.Decoder(sample.action_space)
        self._spaces = pickle.dumps((sample.observation_space, sample.action_space))
        space = sample.observation_space
        self._raw_dtype = space.dtype if type(space) is gym.spaces.Box and space.shape else None
        self._raw_size = 1 + space.low.nbytes if isinstance(space, gym.spaces.Box) else 0
        self._reusable = environment.is_reusable(sample)
        self._spare: list[Env] = []
        sample.close()

    def describe(self) -> dict[str, Any]:
        return self._description

    def play(self, connect: Connect, match: Match, tallies: list[Tally]) -> None:
        programs, seeds = match.programs, match.seeds
        group = max(1, _EPISODES_AT_ONCE // len(programs))
        for first in range(0, len(seeds), group):
            try:
                self._play_group(
                    connect, match._replace(seeds=seeds[first : first + group]), tallies
                )
            except ProgramFailure as failure:
                program, seed = divmod(failure.episode, len(seeds[first : first + group]))
                failure.episode = program * len(seeds) + first + seed
                raise

    def _play_group(self, connect: Connect, match: Match, tallies: list[Tally]) -> None:
        programs, seeds, max_steps, record = match
        limit = min(filter(None, (self._description["max_steps"], max_steps)))
        count = len(programs) * len(seeds)
        camera = self._camera(record) if record else None
        envs = [
            camera or (self._spare.pop() if self._spare else self._make()) for _ in range(count)
        ]
        returns, lengths = [0.0] * count, [0] * count
        opening = guest.opening(
            Players,
            programs=programs,
            policy_seeds=[policy_seed(seed) for seed in seeds],
            spaces=self._spaces,
            instructions=self._description["doc"],
            timeout=self._task["timeout"],
        )
        try:
            with connect(programs, count) as link:
                link.exchange(opening)
                reports = self._lockstep(link, envs, seeds * len(programs), limit, returns, lengths)
        finally:
            for episode, length in enumerate(lengths):
                tally = tallies[episode // len(seeds)]
                tally.episodes += length > 0
                tally.steps += length
            if camera:
                tallies[0].recording = camera.finish()
            if self._reusable and not camera:
                self._spare += envs
            else:
                for env in envs:
                    env.close()
        for episode, total in enumerate(returns):
            if not math.isfinite(total):
                raise ProgramFailure("invalid", f"the return is {total}", episode=episode)
            tallies[episode // len(seeds)].scores.append(total)
        for place, tally in enumerate(tallies):
            tally.metrics = mean_metrics(reports[place * len(seeds) : (place + 1) * len(seeds)])

    def _lockstep(
        self,
        link: Link,
        envs: list[Env],
        seeds: list[int],
        limit: int,
        returns: list[float],
        lengths: list[int],
    ) -> list[Any]:
        """Fills in `returns` and `lengths`. Gives the `metrics` in each episode's last info."""
        reports: list[Any] = [None] * len(envs)
        streams = [rngs.Streams(seed) for seed in seeds]
        current = rngs.current
        observations = []
        for env, seed, current[0] in zip(envs, seeds, streams, strict=True):
            observations.append(env.reset(seed=seed)[0])
        steps = [env.step for env in envs]
        live, ended = list(range(len(envs))), list[int]()
        for length in range(1, limit + 1):
            chosen = self._decode(link.exchange(self._pack(live, observations, ended)), live)
            observations, ended = [], []
            try:
                for episode, action in zip(live, chosen):  # noqa: B905 (hot loop)
                    current[0] = streams[episode]
                    observation, reward, terminated, truncated, info = steps[episode](action)
                    returns[episode] += float(reward)
                    lengths[episode] = length
                    if terminated or truncated:
                        ended.append(episode)
                        reports[episode] = info.get("metrics")
                    else:
                        observations.append(observation)
            except Exception as error:
                message = f"the environment refused action {action}: {summarise(error)}"
                raise ProgramFailure("invalid", message, episode=episode) from None
            if ended and not (live := [episode for episode in live if episode not in ended]):
                break
        link.exchange(PICKLED + pickle.dumps(([], [])))
        return reports

    def _pack(self, live: list[int], observations: list[Any], ended: list[int]) -> bytes:
        if self._raw_dtype is None:
            return PICKLED + pickle.dumps((live, observations))
        if not ended and getattr(observations[0], "dtype", None) == self._raw_dtype:
            try:
                step = RAW + b"".join(observations)
            except (TypeError, BufferError):  # Not all are contiguous arrays.
                pass
            else:
                if len(step) - 1 == (self._raw_size - 1) * len(live):
                    return step
        return PICKLED + pickle.dumps((live, np.array(observations)))

    def _make(self) -> Env:
        return environment.make(self._task["env_id"], self._task["env_args"])

    def _camera(self, kind: str) -> Recorder:
        arguments = self._task["env_args"] | {"render_mode": "rgb_array"}
        try:
            return Recorder(environment.make(self._task["env_id"], arguments), kind)
        except TypeError:
            raise ProgramFailure("invalid", "the environment takes no render_mode") from None
