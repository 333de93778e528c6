"""Chooses a variable's name for each number that a policy takes in or gives out.

The sources are, in order: our table of known environments, a MuJoCo model, the keys of a Dict
space, and the environment's docstring. A number that none of them names is numbered.
"""

import ast
import builtins
import functools
import keyword
import math
import re
import tomllib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from rsi_engine.tasks.policies.documented_names import documented
from rsi_sandbox.protocol import Environment, Space

_RESERVED = {"self", "observation", "np", "inputs", "outputs", *dir(builtins)}
_MAX_LENGTH = 40


class Leaf(NamedTuple):
    """Is a simple space within a space, with the expression that picks its value."""

    space: Space
    source: str
    key: str  # The Dict keys that lead to it, joined by underscores.

    @property
    def size(self) -> int:
        """Counts its numbers."""
        return math.prod(self.space.shape)


class Names(NamedTuple):
    """Holds a name for each number, in order. No two are the same."""

    observation: list[str]
    action: list[str]
    choices: list[str]  # One for each value of a Discrete action, if they are known.


def leaves(space: Space, source: str = "observation", key: str = "") -> Iterator[Leaf]:
    """Yields each simple space within a space."""
    if not space.parts:
        yield Leaf(space, source, key)
    for number, part in enumerate(space.parts):
        if space.keys:
            word = str(ast.literal_eval(space.keys[number]))
            yield from leaves(part, f"{source}[{space.keys[number]}]", f"{key}_{word}".lstrip("_"))
        else:
            yield from leaves(part, f"{source}[{number}]", key)


def values_of(space: Space, position: int = 0) -> range:
    """Returns the values that a discrete space allows at one position."""
    return range(int(space.low[position] or 0), int(space.high[position] or 0) + 1)


def names_of(environment: Environment) -> Names:
    """Names an environment's observations and actions."""
    observation = environment.observation
    action = environment.action
    assert observation and action
    taken = set(_RESERVED)
    inputs = _unique(_number_names(environment, observation, "observation"), "input", taken)
    choices: list[str] = []
    if action.kind == "Discrete":
        choices = _described(environment, "choices", values_of(action))
    if choices:  # The docstring's sentence then speaks of them, and not of the action as a whole.
        return Names(inputs, _unique([""], "action", taken), _unique(choices, "choice", taken))
    outputs = _unique(_number_names(environment, action, "action"), "action", taken)
    return Names(inputs, outputs, [])


def _number_names(environment: Environment, space: Space, subject: str) -> list[str]:
    keys = [leaf.key for leaf in leaves(space) for _ in range(leaf.size)]
    if any(keys):
        return keys
    indices = range(len(keys))
    known = _known(environment, subject, indices) or list(space.names)
    if len(known) == len(keys) and any(known):
        return known
    if subject == "action" and space.kind == "Discrete":
        return keys
    return _described(environment, subject, indices) or keys


def _described(environment: Environment, subject: str, indices: range) -> list[str]:
    if not environment.class_name:  # A wrapper has changed what the numbers mean.
        return []
    in_doc = subject.replace("choices", "action")
    return _known(environment, subject, indices) or documented(environment.doc, in_doc, indices)


def _known(environment: Environment, subject: str, indices: range) -> list[str]:
    module, _, name = environment.class_name.rpartition(".")
    if not module.startswith(("gymnasium.", "rsi_sandbox.")):
        return []
    names = _table().get(name, {}).get(subject, "").split()
    return names if len(names) == len(indices) else []


@functools.cache
def _table() -> dict[str, dict[str, str]]:
    return tomllib.loads(Path(__file__).with_name("names.toml").read_text())


def _unique(wanted: list[str], fallback: str, taken: set[str]) -> list[str]:
    """Makes each name a legal one that is not yet `taken`, and numbers any that repeat."""
    plain = [re.sub(r"[^a-zA-Z0-9]+", "_", name)[:_MAX_LENGTH].strip("_") for name in wanted]
    totals = Counter(plain)
    seen = Counter[str]()
    names = []
    for place, stem in enumerate(plain):
        name = stem
        if not stem:
            name = f"{fallback}_{place}" if len(plain) > 1 else fallback
        elif totals[stem] > 1:
            name = f"{stem}_{seen[stem]}"
        seen[stem] += 1
        if name[0].isdigit():
            name = f"{fallback}_{name}"
        while name in taken or keyword.iskeyword(name):
            name += "_"
        taken.add(name)
        names.append(name)
    return names
