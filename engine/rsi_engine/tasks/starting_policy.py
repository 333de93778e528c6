"""Writes a starting program for a Gymnasium environment whose task comes with none.

The policy acts on weighted sums of the observation. The weights are all zero, ready to be tuned.
"""

import itertools
import math
import textwrap
from collections.abc import Iterator

from rsi_engine.config.task import TaskSpec
from rsi_engine.util.errors import UsageError
from rsi_sandbox.protocol import Environment, Space

# A linear policy can do little with so few inputs, so their products are added as inputs too.
_MAX_MULTIPLIED_INPUTS = 3
_MAX_NAMED_INPUTS = 32
_MAX_INPUTS = 512
_POOLED_INPUTS = 32
_MAX_SCALED_RANGE = 1e4


def starting_program(task: TaskSpec, environment: Environment) -> str:
    """Returns the task's own program, or else a generic policy for the environment's spaces."""
    if task.program is not None:
        return task.program
    observation, action = environment.observation, environment.action
    assert observation and action
    inputs, output_count = _input_count(observation), _output_count(action)
    if inputs <= _MAX_NAMED_INPUTS:
        outputs = (f"y{n}" for n in range(output_count))
        header, body = "", _named_body(observation, inputs, output_count)
    else:
        outputs = (f"y[{n}]" for n in range(output_count))
        header, body = _matrix_body(observation, inputs, output_count)
    body.append(f"return {_action_code(action, outputs)}  # fixed")
    act = textwrap.indent("\n".join(body), " " * 8)
    imports = "import numpy as np\n\n" if "np." in header + act else ""
    return (
        f"{imports}from rsi_sandbox import Policy\n{header}\n\n"
        f"class Solution(Policy):\n    def act(self, observation):\n{act}\n"
    )


def _named_body(observation: Space, inputs: int, outputs: int) -> list[str]:
    """Writes the lines of a policy that has a variable for each input and each output."""
    names = [f"x{n}" for n in range(inputs)]
    body = list(_input_lines(observation, "observation", iter(names)))
    if observation.kind == "Box" and inputs <= _MAX_MULTIPLIED_INPUTS:
        names += map(" * ".join, itertools.combinations_with_replacement(tuple(names), 2))
    terms = [*(f"0.0 * {name}" for name in names), "0.0"]
    for n in range(outputs):
        if len(terms) <= 5:
            body.append(f"y{n} = {' + '.join(terms)}")
        else:
            rows = [" + ".join(terms[first : first + 4]) for first in range(0, len(terms), 4)]
            body += [f"y{n} = (", f"    {rows[0]}", *(f"    + {row}" for row in rows[1:]), ")"]
    return body


def _input_lines(space: Space, source: str, names: Iterator[str]) -> Iterator[str]:
    """Yields the lines that name each input and scale it to about [-1, 1]."""
    if space.parts:
        for key, part in zip(space.keys or itertools.count(), space.parts, strict=False):
            yield from _input_lines(part, f"{source}[{key}]", names)
    elif space.kind == "Discrete":
        for value in _choices(space, 0):
            yield f"{next(names)} = float({source} == {value})  # fixed"
    else:
        variables = list(itertools.islice(names, len(space.low)))
        flat = source if len(space.shape) == 1 else f"np.ravel({source})"
        targets = f"{variables[0]}," if len(variables) == 1 else ", ".join(variables)
        yield f"{targets} = {flat}.tolist()"
        for name, low, high in zip(variables, space.low, space.high, strict=True):
            if low is not None and high is not None and 0 < high - low < _MAX_SCALED_RANGE:
                middle, scale = float(f"{(high + low) / 2:.3g}"), float(f"{(high - low) / 2:.3g}")
                centred = f"({name} {'+' if middle < 0 else '-'} {abs(middle)})" if middle else name
                if (middle, scale) != (0, 1):
                    yield f"{name} = {centred} / {scale}  # fixed"


def _matrix_body(observation: Space, inputs: int, outputs: int) -> tuple[str, list[str]]:
    """Writes a matrix of weights, and the lines of a policy that multiplies its inputs by it."""
    pieces = list(_input_vectors(observation, "observation"))
    body = [f"x = np.concatenate([{', '.join(pieces)}])  # fixed"]
    if inputs > _MAX_INPUTS:
        inputs = _POOLED_INPUTS
        body.append(f"x = np.array([part.mean() for part in np.array_split(x, {inputs})])  # fixed")
    rows = "".join(f"    [{', '.join(['0.0'] * outputs)}],\n" for _ in range(inputs))
    body.append(f"y = x @ WEIGHTS + [{', '.join(['0.0'] * outputs)}]")
    return f"\nWEIGHTS = np.array([\n{rows}])\n", body


def _input_vectors(space: Space, source: str) -> Iterator[str]:
    if space.parts:
        for key, part in zip(space.keys or itertools.count(), space.parts, strict=False):
            yield from _input_vectors(part, f"{source}[{key}]")
    elif space.kind == "Discrete":
        values = _choices(space, 0)
        yield f"np.arange({values.start}, {values.stop}) == {source}"
    else:
        scale = max((abs(bound or 0) for bound in space.low + space.high), default=0)
        yield f"np.ravel({source}) / {scale if 0 < scale < _MAX_SCALED_RANGE else 1.0}"


def _choices(space: Space, position: int) -> range:
    return range(int(space.low[position] or 0), int(space.high[position] or 0) + 1)


def _input_count(space: Space) -> int:
    if space.parts:
        return sum(map(_input_count, space.parts))
    if not space.low:
        cause = f"There is no generic starting policy for {space.kind} observations."
        raise UsageError(f"{cause} Give one with --program.")
    return len(_choices(space, 0)) if space.kind == "Discrete" else math.prod(space.shape)


def _output_count(space: Space) -> int:
    if space.parts:
        return sum(map(_output_count, space.parts))
    if len(space.low) != math.prod(space.shape):
        raise UsageError("The action space is too large for a generic policy. Use --program.")
    if space.kind == "Box":
        return len(space.low)
    counts = (len(_choices(space, n)) for n in range(len(space.low)))
    return sum(1 if count == 2 else count for count in counts)


def _action_code(space: Space, outputs: Iterator[str]) -> str:
    """Writes the expression that turns the policy's outputs into an action of `space`."""
    if space.parts:
        parts = [_action_code(part, outputs) for part in space.parts]
        if space.keys:
            return "{" + ", ".join(map("{}: {}".format, space.keys, parts)) + "}"
        return f"({', '.join(parts)},)"
    if space.kind == "Discrete":
        return _discrete_code(_choices(space, 0), outputs)
    if space.kind == "Box":
        bounds = zip(space.low, space.high, strict=True)
        values = [_bounded_code(next(outputs), low, high) for low, high in bounds]
    else:
        values = [_discrete_code(_choices(space, n), outputs) for n in range(len(space.low))]
    reshape = "" if len(space.shape) == 1 else f".reshape({space.shape})"
    return f"np.array([{', '.join(values)}], dtype=np.{space.dtype}){reshape}"


def _discrete_code(choices: range, outputs: Iterator[str]) -> str:
    if len(choices) == 2:
        return f"{choices[1]} if {next(outputs)} > 0 else {choices[0]}"
    preferences = ", ".join(itertools.islice(outputs, len(choices)))
    offset = f" + {choices.start}" if choices.start else ""
    return f"int(np.argmax([{preferences}])){offset}"


def _bounded_code(output: str, low: float | None, high: float | None) -> str:
    if low is None or high is None:
        output = output if low is None else f"max({output}, {low:g})"
        return output if high is None else f"min({output}, {high:g})"
    middle, scale = (high + low) / 2, (high - low) / 2
    squashed = f"np.tanh({output})" if scale == 1 else f"{scale:g} * np.tanh({output})"
    return f"{middle:g} + {squashed}" if middle else squashed
