"""Generates small optimisation tasks, from a family and a seed, to train and judge controllers.

They are our own programs and scorers, and take microseconds, so they need no sandbox.
"""

import math
import random
import statistics
from collections.abc import Callable
from typing import Any, NamedTuple

Function = Callable[..., Any]


class SyntheticTask(NamedTuple):
    """Holds a starting program, which defines a function `f`, and the scorer of such functions."""

    program: str
    score: Callable[[Function], float]


def _formula(names: str) -> str:
    terms = " + ".join(f"0.5 * {name}" for name in names)
    return f"def f({', '.join(names)}):\n    y = {terms} + 0.1\n    return y\n"


def _list_program(rng: random.Random, count: int, low: float, high: float) -> str:
    return f"def f():\n    return {[round(rng.uniform(low, high), 2) for _ in range(count)]}\n"


def _random_points(rng: random.Random, count: int, size: int) -> list[list[float]]:
    return [[rng.uniform(-2, 2) for _ in range(size)] for _ in range(count)]


def _random_function(rng: random.Random, size: int) -> Function:
    kinds: list[Function] = [lambda a, b: a * b, lambda a, _: abs(a), lambda a, b: (a > 0) * b]
    terms = [
        (rng.gauss(0, 1), rng.choice(kinds), rng.randrange(size), rng.randrange(size))
        for _ in range(rng.randint(1, 4))
    ]
    slopes = [rng.gauss(0, 1) for _ in range(size)]
    return lambda *x: sum(w * kind(x[i], x[j]) for w, kind, i, j in terms) + _dot(slopes, x)


def _dot(first: Any, second: Any) -> float:
    return float(sum(a * b for a, b in zip(first, second, strict=True)))


def _regression(rng: random.Random, truth: Function, names: str) -> SyntheticTask:
    cases = [(x, truth(*x)) for x in _random_points(rng, 30, len(names))]
    return SyntheticTask(_formula(names), lambda f: -math.hypot(*(f(*x) - y for x, y in cases)))


def polynomial(rng: random.Random) -> SyntheticTask:
    """Asks for a formula that fits a hidden function of two to four variables."""
    names = "abcd"[: rng.randint(2, 4)]
    return _regression(rng, _random_function(rng, len(names)), names)


def boundary(rng: random.Random) -> SyntheticTask:
    """Asks for a formula whose sign separates two classes of points."""
    truth, points = _random_function(rng, 3), _random_points(rng, 60, 3)
    middle = statistics.median(truth(*x) for x in points)
    cases = [(x, truth(*x) > middle) for x in points]
    return SyntheticTask(_formula("abc"), lambda f: sum((f(*x) > 0) == side for x, side in cases))


def bowl(rng: random.Random) -> SyntheticTask:
    """Asks for the numbers that solve a random system of linear equations."""
    count = rng.randint(3, 12)
    rows, centre = _random_points(rng, count, count), _random_points(rng, 1, count)[0]
    goals = [_dot(row, centre) for row in rows]

    def score(f: Function) -> float:
        x = f()
        return -math.log(1e-9 + math.dist([_dot(row, x) for row in rows], goals))

    return SyntheticTask(_list_program(rng, count, 0.5, 2), score)


def ripples(rng: random.Random) -> SyntheticTask:
    """Asks for the numbers that minimise a function with many local minima."""
    [centre] = _random_points(rng, 1, count := rng.randint(3, 10))

    def score(f: Function) -> float:
        gaps = [a - b for a, b in zip(f(), centre, strict=True)]
        return -sum(gap**2 + 2 - 2 * math.cos(5 * gap) for gap in gaps)

    return SyntheticTask(_list_program(rng, count, 0.5, 2), score)


def _control(
    dynamics: Function, loss: Function, starts: list[float], limit: float
) -> SyntheticTask:
    def score(f: Function) -> float:
        total = 0.0
        for x in starts:
            speed = 0.0
            for _ in range(30):
                speed += 0.15 * (dynamics(x, speed) + max(-limit, min(limit, f(x, speed))))
                x += 0.15 * speed
                total += loss(x, speed)
        return -math.log(total + 1e-9)

    return SyntheticTask(_formula("xv"), score)


def parking(rng: random.Random) -> SyntheticTask:
    """Asks for a control law that brings a cart on a slope to the origin."""
    drag, slope = rng.uniform(0, 0.5), rng.uniform(-1, 1)
    starts = [rng.uniform(1, 4), rng.uniform(-4, -1)]
    return _control(
        lambda x, v: slope * math.tanh(abs(x)) - drag * v, lambda x, _: abs(x), starts, 3
    )


def swing(rng: random.Random) -> SyntheticTask:
    """Asks for a control law that holds a pendulum upright."""
    weight, starts = rng.uniform(2, 4), [rng.uniform(0.5, 3), rng.uniform(-3, -0.5)]
    return _control(
        lambda x, _: weight * math.sin(x), lambda x, v: 1 - math.cos(x) + 0.05 * v * v, starts, 2
    )


def curve(rng: random.Random) -> SyntheticTask:
    """Asks for a formula that fits a non-linear function of three variables."""
    p, q, r = (rng.uniform(0.5, 2) for _ in range(3))
    return _regression(
        rng, lambda a, b, c: p * a * b / (1 + c * c) + q * max(a, c) + math.sin(r * b), "abc"
    )


def spread(rng: random.Random) -> SyntheticTask:
    """Asks for points in a square that are as far apart as they can be."""

    def score(f: Function) -> float:
        values = [max(0.0, min(1.0, value)) for value in f()]
        points = list(zip(values[::2], values[1::2], strict=True))
        return min(math.dist(a, b) for n, a in enumerate(points) for b in points[:n])

    return SyntheticTask(_list_program(rng, 2 * rng.randint(4, 7), 0.2, 0.8), score)


def schedule(rng: random.Random) -> SyntheticTask:
    """Asks for a job's priority, from its length, weight and due time, to minimise lateness."""
    jobs = [(rng.uniform(0.2, 2), rng.uniform(0.2, 2), rng.uniform(0, 2)) for _ in range(4 * 12)]
    batches = [jobs[first : first + 12] for first in range(0, len(jobs), 12)]

    def score(f: Function) -> float:
        lateness = 0.0
        for batch in batches:
            clock = 0.0
            for length, weight, due in sorted(batch, key=lambda job: -f(*job)):
                clock += length
                lateness += weight * max(0.0, clock - 5 * due)
        return -lateness

    return SyntheticTask(_formula("pwd"), score)


TRAINING = {"polynomial": polynomial, "boundary": boundary, "bowl": bowl, "ripples": ripples}
TRAINING |= {"parking": parking}
HELDOUT = {"curve": curve, "spread": spread, "swing": swing, "schedule": schedule}


def generate(family: str, seed: int) -> SyntheticTask:
    return (TRAINING | HELDOUT)[family](random.Random(f"{family} {seed}"))
