"""Watches a policy's episodes, and says in words how it behaved and how they ended."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

_MAX_INPUTS = 24
_MAX_OUTPUTS = 8
_MAX_ACTIONS_LISTED = 12
_SPREAD_ROWS = 12
_FINAL_ROWS = 4


class Watched(gym.Wrapper[Any, Any, Any, Any]):
    """Keeps the observations, actions and rewards of one episode."""

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**arguments)
        self.observations = [_numbers(observation)[:_MAX_INPUTS]]
        self.actions: list[list[float]] = []
        self.rewards: list[float] = []
        self.is_terminated = False
        return observation, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        result = self.env.step(action)
        self.observations.append(_numbers(result[0])[:_MAX_INPUTS])
        self.actions.append(_numbers(action)[:_MAX_OUTPUTS])
        self.rewards.append(float(result[1]))
        self.is_terminated = bool(result[2])
        return result


def describe(episodes: Sequence[Watched]) -> str:
    """Sums up all of the episodes, and lists some steps of the first, which is the worst."""
    lines = [f"In {len(episodes)} of its episodes, which include its worst:"]
    for is_terminated, words in ((True, "ended in a terminal state"), (False, "ran out of time")):
        group = [each for each in episodes if each.is_terminated == is_terminated]
        if group:
            lengths = _span([len(each.rewards) for each in group])
            returns = _span([sum(each.rewards) for each in group])
            last = _span([each.rewards[-1] for each in group])
            rewards = f"a return of {returns} and a last reward of {last}"
            lines.append(f"- {len(group)} {words} after {lengths} steps, with {rewards}.")
    lines += _actions(episodes)
    rows = [row for each in episodes for row in each.observations]
    ranges = (f"[{n}] {_span(column)}" for n, column in enumerate(zip(*rows, strict=False)))
    lines.append(f"- Observations: {', '.join(ranges)}.")
    return "\n".join([*lines, "", "The worst episode, thinned:", *_steps(episodes[0])])


def _actions(episodes: Sequence[Watched]) -> list[str]:
    actions = [action for each in episodes for action in each.actions]
    space = episodes[0].action_space
    if not isinstance(space, gym.spaces.Box):
        counts = collections.Counter(map(_listed, actions))
        if isinstance(space, gym.spaces.Discrete) and space.n <= _MAX_ACTIONS_LISTED:
            counts.update({str(space.start + number): 0 for number in range(space.n)})
        common = sorted(counts.most_common(_MAX_ACTIONS_LISTED))
        shares = (f"{name} in {count / len(actions):.0%}" for name, count in common)
        return [f"- Actions: {', '.join(shares)} of steps."]
    lines = []
    for number, column in enumerate(np.array(actions).T):
        at_bound = np.mean((column <= space.low.flat[number]) | (column >= space.high.flat[number]))
        values = f"{_span(column.tolist())}, mean {column.mean():.3g}"
        lines.append(f"- Action [{number}]: {values}, at a bound in {at_bound:.0%} of steps.")
    return lines


def _steps(episode: Watched) -> list[str]:
    count = len(episode.rewards)
    spread = {round(n * count / _SPREAD_ROWS) for n in range(_SPREAD_ROWS)}
    lines = ["step | observation | action | reward"]
    for step in sorted(n for n in {*spread, *range(count - _FINAL_ROWS, count)} if 0 <= n < count):
        seen = _listed(episode.observations[step])
        action = _listed(episode.actions[step])
        lines.append(f"{step} | {seen} | {action} | {episode.rewards[step]:.3g}")
    return [*lines, f"end | {_listed(episode.observations[-1])}"]


def _numbers(value: Any) -> list[float]:
    if isinstance(value, Mapping | tuple):
        parts = value.values() if isinstance(value, Mapping) else value
        return [number for part in parts for number in _numbers(part)]
    array = np.ravel(value)[:_MAX_INPUTS]
    return array.astype(float).tolist() if array.dtype.kind in "biuf" else []


def _listed(numbers: Sequence[float]) -> str:
    return " ".join(map(_short, numbers))


def _span(numbers: Sequence[float]) -> str:
    return " to ".join(dict.fromkeys([_short(min(numbers)), _short(max(numbers))]))


def _short(number: float) -> str:
    return f"{number:.0f}" if 100 <= abs(number) < 1e7 else f"{number + 0.0:.3g}"
