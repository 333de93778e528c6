"""Runs a policy in the candidate's process: takes observations, and replies with actions."""

import inspect
import pickle
import sys
from collections.abc import Callable
from time import perf_counter
from types import CodeType, ModuleType
from typing import Any

import numpy as np

from rsi_sandbox.policy import Policy
from rsi_sandbox.worker.common import actions, rngs
from rsi_sandbox.worker.common.errors import ProgramFailure, seed_timeout
from rsi_sandbox.worker.guests import runtime

RAW = b"r"
PICKLED = b"p"
"""A request's first byte says what follows: raw observations, or pickled (live, observations)."""


class PolicyGuest:
    """Keeps one `Solution` for each episode, and steps all the live episodes in each request."""

    def __init__(
        self, programs: list[str], seeds: list[int], spaces: bytes, doc: str, timeout: float
    ) -> None:
        # Programs may say `from rsikit import Policy` without having that package.
        sys.modules["rsikit"] = rsikit = ModuleType("rsikit")
        vars(rsikit)["Policy"] = Policy
        self._observation_space, self._action_space = pickle.loads(spaces)
        self._timeout = timeout
        self._await = runtime.make_awaiter(programs[0])
        self._policies: list[Any] = []
        self._acts: list[Callable[[Any], Any]] = []
        self._rngs: list[rngs.EpisodeRngs] = []
        self._spent: list[float] = []
        for source in programs:
            runtime.progress[1] = len(self._policies)
            code = runtime.compile_program(source)
            # Seeded copies of the spaces are slow to make, so only programs that sample get them.
            own_spaces = spaces if "sample" in source or "np_random" in source else None
            for seed in seeds:
                self._start_episode(code, seed, own_spaces, doc)
        self._live = list(range(len(self._policies)))

    def _start_episode(self, code: CodeType, seed: int, spaces: bytes | None, doc: str) -> None:
        began = runtime.progress[0] = perf_counter()
        runtime.progress[1] = len(self._policies)
        rngs.current[0] = episode_rngs = rngs.EpisodeRngs(seed)
        solution = runtime.run_module(code).get("Solution")
        if not isinstance(solution, type):
            raise ProgramFailure("invalid", "the program must define a top-level class Solution")
        observation_space = self._observation_space
        action_space = self._action_space
        if spaces:
            observation_space, action_space = pickle.loads(spaces)
            observation_space.seed(seed)
            action_space.seed(seed)
        policy = _construct(solution, observation_space, action_space, doc)
        reset = getattr(policy, "reset", None)
        if reset:
            self._await(reset(seed=seed) if _accepts(reset, "seed") else reset())
        act = getattr(policy, "act", None)
        if act is None:
            raise ProgramFailure("invalid", "Solution must define act(self, observation)")
        is_async = inspect.iscoroutinefunction(act)
        self._acts.append((lambda observation: self._await(act(observation))) if is_async else act)
        self._policies.append(policy)
        self._rngs.append(episode_rngs)
        self._spent.append(perf_counter() - began)

    def handle(self, step: bytes) -> bytes:
        if step[:1] == RAW:
            space = self._observation_space
            stacked = np.frombuffer(step, space.dtype, offset=1)
            observations = stacked.reshape(-1, *space.shape).copy()
        else:
            live, observations = pickle.loads(step[1:])
            self._close_finished(live)
            if not live:
                return b""
        chosen = []
        acts = self._acts
        episode_rngs = self._rngs
        spent = self._spent
        timeout = self._timeout
        progress = runtime.progress
        current = rngs.current
        began = perf_counter()
        for episode, observation in zip(self._live, observations):  # noqa: B905 (hot loop)
            progress[0] = began
            progress[1] = episode
            current[0] = episode_rngs[episode]
            action = acts[episode](observation)
            # A policy may reuse one array, even across episodes through a shared module.
            chosen.append(action.copy() if type(action) is np.ndarray else action)
            ended = perf_counter()
            spent[episode] += ended - began
            if spent[episode] > timeout:
                raise seed_timeout(timeout, episode)
            began = ended
        try:
            return actions.encode(self._action_space, chosen)
        except actions.BadAction as bad:
            progress[1] = self._live[bad.position]
            raise ProgramFailure("invalid", str(bad)) from None

    def _close_finished(self, live: list[int]) -> None:
        if len(live) == len(self._live):
            return
        for episode in sorted(set(self._live).difference(live)):
            runtime.progress[0] = perf_counter()
            runtime.progress[1] = episode
            rngs.current[0] = self._rngs[episode]
            close = getattr(self._policies[episode], "close", None)
            if close:
                self._await(close())
        self._live = live


def _construct(solution: type[Any], observation_space: Any, action_space: Any, doc: str) -> Any:
    """Create a `Solution`, passing only the arguments that its constructor accepts."""
    init = solution.__init__
    code = getattr(init, "__code__", None)
    if code is None or (code.co_argcount < 3 and not code.co_flags & inspect.CO_VARARGS):
        return solution()
    if _accepts(init, "instructions"):
        return solution(observation_space, action_space, instructions=doc)
    return solution(observation_space, action_space)


def _accepts(function: Any, name: str) -> bool:
    """Say whether a function takes this argument, without the cost of `inspect.signature`."""
    code = getattr(function, "__code__", None)
    if code is None:
        return True
    named = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return name in named or bool(code.co_flags & inspect.CO_VARKEYWORDS)
