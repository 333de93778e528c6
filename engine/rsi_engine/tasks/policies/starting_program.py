"""Writes a starting program for a Gymnasium environment whose task comes with none.

The policy acts on weighted sums of the observation. The weights are all zero, ready to be tuned. It
needs nothing but NumPy.
"""

import itertools
import math
import textwrap

from rsi_engine.tasks.policies.actions import ActionCode, action_code, can_be_quantity
from rsi_engine.tasks.policies.names import Leaf, leaves, names_of, values_of
from rsi_engine.util.errors import UsageError
from rsi_sandbox.protocol import Environment, Space

# A linear policy can do little with so few inputs, so their products are added as inputs too.
_MAX_MULTIPLIED_INPUTS = 3
_MAX_NAMED_INPUTS = 32
_MAX_INPUTS = 512
_POOLED_INPUTS = 32
_MAX_SCALED_RANGE = 1e4
_WIDTH = 80  # This leaves room for the indentation and for the digits of tuned weights.


def starting_programs(environment: Environment) -> list[str]:
    """Returns a generic policy, and a second one if a discrete action could be a quantity."""
    observation = environment.observation
    action = environment.action
    assert observation and action
    _check_spaces(observation, action)
    names = names_of(environment)
    forms = [action_code(action, names, as_quantity=False)]
    if can_be_quantity(action):
        forms.append(action_code(action, names, as_quantity=True))
    return [_program(observation, names.observation, form) for form in forms]


def _check_spaces(observation: Space, action: Space) -> None:
    for leaf in leaves(observation):
        if not leaf.space.low:
            cause = f"There is no generic starting policy for {leaf.space.kind} observations."
            raise UsageError(f"{cause} Give one with --program.")
    if any(len(leaf.space.low) != leaf.size for leaf in leaves(action)):
        raise UsageError("The action space is too large for a generic policy. Use --program.")


def _program(observation: Space, names: list[str], action: ActionCode) -> str:
    inputs = _inputs(observation, names)
    header = ""
    if len(inputs) <= _MAX_NAMED_INPUTS:
        body = _named_body(observation, names, inputs, action)
    else:
        header, body = _matrix_body(observation, inputs, action)

    body.append(f"return {action.expression}  # fixed")
    act = textwrap.indent("\n".join(body), " " * 8)
    if "np." in header + act:
        header = f"import numpy as np\n{header}\n\n"
    return f"{header}class Solution:\n    def act(self, observation):\n{act}\n"


def _inputs(observation: Space, names: list[str]) -> list[str]:
    """Returns what each weight multiplies. A discrete number gives a test for each value."""
    inputs: list[str] = []
    unused = iter(names)
    for leaf in leaves(observation):
        own = list(itertools.islice(unused, leaf.size))
        if leaf.space.kind == "Discrete":
            own = [f"({own[0]} == {value})" for value in values_of(leaf.space)]
        inputs += own
    return inputs


def _named_body(
    observation: Space, names: list[str], inputs: list[str], action: ActionCode
) -> list[str]:
    """Writes the lines of a policy that has a variable for each input and each output."""
    body: list[str] = []
    unused = iter(names)
    for leaf in leaves(observation):
        body += _unpacking_lines(leaf, list(itertools.islice(unused, leaf.size)))
    if observation.kind == "Box" and len(inputs) <= _MAX_MULTIPLIED_INPUTS:
        pairs = itertools.combinations_with_replacement(inputs, 2)
        inputs = inputs + [f"{first} * {second}" for first, second in pairs]
    weighted = [f"0.0 * {each}" for each in inputs]
    for name, offset in action.offsets.items():
        body += _sum_lines(name, [*weighted, repr(offset)])
    return body


def _unpacking_lines(leaf: Leaf, names: list[str]) -> list[str]:
    source = leaf.source
    if leaf.space.kind == "Discrete":
        return [f"{names[0]} = int({source})"]
    if len(leaf.space.shape) != 1:
        source = f"np.ravel({source})"
    if len(names) == 1:
        return [f"{names[0]} = {source}.item()"]
    targets = ", ".join(names)
    line = f"{targets} = {source}.tolist()"
    if len(line) <= _WIDTH:
        return [line]
    rows = textwrap.wrap(f"{targets},", _WIDTH, initial_indent="    ", subsequent_indent="    ")
    return ["(", *rows, f") = {source}.tolist()"]


def _sum_lines(name: str, terms: list[str]) -> list[str]:
    """Writes the assignment of a sum, with a term on each line if one line cannot hold them."""
    line = f"{name} = {' + '.join(terms)}"
    if len(line) <= _WIDTH:
        return [line]
    first, *rest = terms
    return [f"{name} = (", f"    {first}", *(f"    + {term}" for term in rest), ")"]


def _matrix_body(
    observation: Space, inputs: list[str], action: ActionCode
) -> tuple[str, list[str]]:
    """Writes a matrix of weights, and the lines of a policy that multiplies its inputs by it."""
    pieces = ", ".join(map(_input_vector, leaves(observation)))
    body = [f"inputs = np.concatenate([{pieces}])  # fixed"]
    if len(inputs) > _MAX_INPUTS:
        parts = f"np.array_split(inputs, {_POOLED_INPUTS})"
        body.append(f"inputs = np.array([part.mean() for part in {parts}])  # fixed")
        inputs = [f"the mean of part {number}" for number in range(_POOLED_INPUTS)]
    zeros = ", ".join(["0.0"] * len(action.offsets))
    # A comment that starts with "fixed" would keep its row from being tuned.
    rows = "".join(f"    [{zeros}],  # for {each.strip('()')}\n" for each in inputs)
    offsets = ", ".join(map(repr, action.offsets.values()))
    body.append(f"outputs = inputs @ WEIGHTS + [{offsets}]")
    body.append(f"[{', '.join(action.offsets)}] = outputs.tolist()")
    return f"\nWEIGHTS = np.array([\n{rows}])\n", body


def _input_vector(leaf: Leaf) -> str:
    """Writes the expression that turns a value of a simple space into a vector of inputs."""
    space = leaf.space
    if space.kind == "Discrete":
        values = values_of(space)
        return f"np.arange({values.start}, {values.stop}) == {leaf.source}"
    scale = max((abs(bound or 0) for bound in space.low + space.high), default=0)
    if not 0 < scale < _MAX_SCALED_RANGE or math.isclose(scale, 1):
        return f"np.ravel({leaf.source})"
    return f"np.ravel({leaf.source}) / {scale}"
