"""Checks that the rewrites which need no episodes leave a policy's actions as they were."""

import random

import numpy as np
import pytest

from rsi_engine.simplifying.dead_code import without_dead_code
from rsi_engine.simplifying.rewriting import cleaned, levelled, with_digits
from rsi_engine.tuning.constants import find_constants
from support.policies import policy

WRITTEN = """\
import math
import numpy as np

LIMIT = 3.0


def wobble(value):
    return math.sin(value) * LIMIT


class Solution:
    def act(self, observation):
        near, far, speed = observation.tolist()
        far = far / 2.5  # fixed
        speed = speed / 4.0  # fixed
        self.last = near
        # Shake loose.
        shake = 0.0 * wobble(far)

        push = shake * 0.0 - 1.0 * near + 0.5 * speed + 0.0
        return float(np.tanh(push + 0.0 * near))  # fixed
"""


def actions(code, observations):
    names = {}
    exec(code, names)
    return [names["Solution"]().act(each) for each in observations]


def expression(rng, depth):
    if not depth:
        return rng.choice(["a", "b", "c", "0.0", "0.0", "1.0", "-1.0", "2.5"])
    left = expression(rng, depth - 1)
    right = expression(rng, rng.randrange(depth))
    forms = ["{} + {}", "{} - {}", "{} * {}", "({}) * ({})", "{} - ({})", "-({}) + {}"]
    forms += ["max({}, {})", "({} if a > 0 else {})", "({}) / (2.0 + abs({}))", "({}) ** 2 + {}"]
    return rng.choice(forms).format(left, right)


@pytest.mark.parametrize("seed", range(4))
def test_cleaning_any_arithmetic_keeps_its_value(seed):
    rng = random.Random(seed)
    observations = np.random.default_rng(seed).normal(size=(5, 3))
    for _ in range(40):
        lines = [f"{name} = {expression(rng, 4)}" for name in "bcd"]
        lines = ["a, b, c = observation.tolist()", *lines, f"return {expression(rng, 3)}"]
        code = policy("\n".join(lines))
        short = cleaned(code)
        assert actions(short, observations) == pytest.approx(actions(code, observations)), code
        assert len(find_constants(short)) <= len(find_constants(code))


@pytest.mark.parametrize(
    "choice", ["int(np.argmax([p, q, r]))", "int(np.array((p, q, r)).argmax())"]
)
def test_levelling_drops_one_sum_of_weights_and_no_action_changes(choice):
    rng = np.random.default_rng(0)
    for _ in range(10):
        lines = ["a, b = observation.tolist()"]
        for name in "pqr":
            first, second, offset = rng.uniform(2, 9, 3).round(3)
            lines.append(f"{name} = -{first} * a + {second} * b - {offset}")
        code = policy("\n".join([*lines, f"return {choice}  # fixed"]), "import numpy as np")
        short = cleaned(levelled(code))
        observations = rng.normal(size=(100, 2))
        assert actions(short, observations) == actions(code, observations)
        assert len(find_constants(short)) == 6


def test_sums_whose_values_matter_are_not_levelled():
    sums = "a, = observation.tolist()\np = 2.0 * a + 1.5\nq = 3.0 * a + 2.5\n"
    for ending in ("return [p, q]", "return max([p, q])", "return np.argmax([p, q]) + p"):
        code = policy(sums + ending)
        assert levelled(code) == code


def test_what_a_zero_leaves_unused_goes_and_fixed_lines_stay_as_they_are():
    assert cleaned(WRITTEN) == (
        "import numpy as np\n\n\n"
        "class Solution:\n"
        "    def act(self, observation):\n"
        "        near, _, speed = observation.tolist()\n"
        "        speed = speed / 4.0  # fixed\n"
        "        self.last = near\n\n"
        "        push = -near + 0.5 * speed\n"
        "        return float(np.tanh(push + 0.0 * near))  # fixed\n"
    )


def test_an_unread_call_that_may_change_something_stays():
    code = policy("oldest = self.queue.pop()\nreturn 0").lstrip()
    assert ".pop()" in without_dead_code(code)


def test_a_long_sum_is_wrapped_and_a_table_keeps_its_layout():
    terms = " + ".join(f"{n % 5}.0 * observation[{n}]" for n in range(30))
    table = "W = [\n    [0.0, 1.26],\n    [-0.0, 3.0],\n]"
    code = policy(f"total = {terms}\nreturn total * W[0][1]", table)
    short = with_digits(cleaned(code), 2)
    assert "W = [\n    [0, 1.3],\n    [0, 3.0],\n]" in short
    assert max(map(len, short.splitlines())) <= 100
    assert actions(short, [np.ones(30)]) == pytest.approx([60 * 1.3])
