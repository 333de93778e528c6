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
    observation = environment.observation
    action = environment.action
    assert observation and action
    input_count = _input_count(observation)
    output_count = _output_count(action)
    if input_count <= _MAX_NAMED_INPUTS:
        outputs = (f"y{n}" for n in range(output_count))
        header = ""
        body = _named_body(observation, input_count, output_count)
    else:
        outputs = (f"y[{n}]" for n in range(output_count))
        header, body = _matrix_body(observation, input_count, output_count)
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
    unused_names = iter(names)
    body: list[str] = []
    for space, source in _leaves(observation, "observation"):
        body += _input_lines(space, source, unused_names)
    if observation.kind == "Box" and inputs <= _MAX_MULTIPLIED_INPUTS:
        pairs = itertools.combinations_with_replacement(names, 2)
        names += [f"{first} * {second}" for first, second in pairs]
    terms = [*(f"0.0 * {name}" for name in names), "0.0"]
    for n in range(outputs):
        body += _sum_lines(f"y{n}", terms)
    return body


def _sum_lines(name: str, terms: list[str]) -> list[str]:
    """Writes the assignment of a sum, on several lines if it has many terms."""
    if len(terms) <= 5:
        return [f"{name} = {' + '.join(terms)}"]
    first, *rest = [" + ".join(terms[start : start + 4]) for start in range(0, len(terms), 4)]
    return [f"{name} = (", f"    {first}", *(f"    + {row}" for row in rest), ")"]


def _leaves(space: Space, source: str) -> Iterator[tuple[Space, str]]:
    """Yields each simple space within a space, with the expression that picks it from `source`."""
    if not space.parts:
        yield space, source
        return
    for key, part in zip(space.keys or itertools.count(), space.parts, strict=False):
        yield from _leaves(part, f"{source}[{key}]")


def _input_lines(space: Space, source: str, names: Iterator[str]) -> Iterator[str]:
    """Yields the lines that name each input of a simple space and scale it to about [-1, 1]."""
    if space.kind == "Discrete":
        for value in _choices(space, 0):
            yield f"{next(names)} = float({source} == {value})  # fixed"
        return
    variables = list(itertools.islice(names, len(space.low)))
    targets = ", ".join(variables)
    if len(variables) == 1:
        targets += ","
    if len(space.shape) != 1:
        source = f"np.ravel({source})"
    yield f"{targets} = {source}.tolist()"
    for name, low, high in zip(variables, space.low, space.high, strict=True):
        scaled = _scaled_code(name, low, high)
        if scaled:
            yield f"{name} = {scaled}  # fixed"


def _scaled_code(name: str, low: float | None, high: float | None) -> str | None:
    """Writes the expression that scales an input, unless it has no useful bounds or needs none."""
    if low is None or high is None or not 0 < high - low < _MAX_SCALED_RANGE:
        return None
    middle = float(f"{(high + low) / 2:.3g}")
    scale = float(f"{(high - low) / 2:.3g}")
    if middle < 0:
        return f"({name} + {-middle}) / {scale}"
    if middle > 0:
        return f"({name} - {middle}) / {scale}"
    if scale != 1:
        return f"{name} / {scale}"
    return None


def _matrix_body(observation: Space, inputs: int, outputs: int) -> tuple[str, list[str]]:
    """Writes a matrix of weights, and the lines of a policy that multiplies its inputs by it."""
    pieces = [_input_vector(space, source) for space, source in _leaves(observation, "observation")]
    body = [f"x = np.concatenate([{', '.join(pieces)}])  # fixed"]
    if inputs > _MAX_INPUTS:
        inputs = _POOLED_INPUTS
        body.append(f"x = np.array([part.mean() for part in np.array_split(x, {inputs})])  # fixed")
    zeros = ", ".join(["0.0"] * outputs)
    rows = f"    [{zeros}],\n" * inputs
    body.append(f"y = x @ WEIGHTS + [{zeros}]")
    return f"\nWEIGHTS = np.array([\n{rows}])\n", body


def _input_vector(space: Space, source: str) -> str:
    """Writes the expression that turns a value of a simple space into a vector of inputs."""
    if space.kind == "Discrete":
        values = _choices(space, 0)
        return f"np.arange({values.start}, {values.stop}) == {source}"
    scale = max((abs(bound or 0) for bound in space.low + space.high), default=0)
    if not 0 < scale < _MAX_SCALED_RANGE:
        scale = 1.0
    return f"np.ravel({source}) / {scale}"


def _choices(space: Space, position: int) -> range:
    """Returns the values that a discrete space allows at one position."""
    return range(int(space.low[position] or 0), int(space.high[position] or 0) + 1)


def _input_count(space: Space) -> int:
    if space.parts:
        return sum(map(_input_count, space.parts))
    if not space.low:
        cause = f"There is no generic starting policy for {space.kind} observations."
        raise UsageError(f"{cause} Give one with --program.")
    if space.kind == "Discrete":
        return len(_choices(space, 0))
    return math.prod(space.shape)


def _output_count(space: Space) -> int:
    if space.parts:
        return sum(map(_output_count, space.parts))
    if len(space.low) != math.prod(space.shape):
        raise UsageError("The action space is too large for a generic policy. Use --program.")
    if space.kind == "Box":
        return len(space.low)
    counts = (len(_choices(space, n)) for n in range(len(space.low)))
    # The sign of one output chooses between two values. Otherwise each value has an output.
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
    array = f"np.array([{', '.join(values)}], dtype=np.{space.dtype})"
    if len(space.shape) != 1:
        array += f".reshape({space.shape})"
    return array


def _discrete_code(choices: range, outputs: Iterator[str]) -> str:
    if len(choices) == 2:
        return f"{choices[1]} if {next(outputs)} > 0 else {choices[0]}"
    preferences = ", ".join(itertools.islice(outputs, len(choices)))
    code = f"int(np.argmax([{preferences}]))"
    if choices.start:
        code += f" + {choices.start}"
    return code


def _bounded_code(output: str, low: float | None, high: float | None) -> str:
    """Writes the expression that keeps an output within whichever bounds it has."""
    if low is not None and high is not None:
        return _squashed_code(output, low, high)
    if low is not None:
        return f"max({output}, {low:g})"
    if high is not None:
        return f"min({output}, {high:g})"
    return output


def _squashed_code(output: str, low: float, high: float) -> str:
    middle = (high + low) / 2
    scale = (high - low) / 2
    code = f"np.tanh({output})"
    if scale != 1:
        code = f"{scale:g} * {code}"
    if middle:
        code = f"{middle:g} + {code}"
    return code
