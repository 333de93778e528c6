"""Small tasks for training and judging controllers. Each is drawn from a family, by a number.

They are our own programs and scorers, and take microseconds, so they need no sandbox.
"""

import math
import random
import statistics
from collections.abc import Callable
from typing import Any, NamedTuple

Function = Callable[..., Any]


class Puzzle(NamedTuple):
    program: str
    """It defines `f`."""
    score: Callable[[Function], float]


def _formula(names: str) -> str:
    terms = " + ".join(f"0.5 * {name}" for name in names)
    return f"def f({', '.join(names)}):\n    y = {terms} + 0.1\n    return y\n"


def _listed(rng: random.Random, count: int, low: float, high: float) -> str:
    return f"def f():\n    return {[round(rng.uniform(low, high), 2) for _ in range(count)]}\n"


def _points(rng: random.Random, count: int, size: int) -> list[list[float]]:
    return [[rng.uniform(-2, 2) for _ in range(size)] for _ in range(count)]


def _hidden(rng: random.Random, size: int) -> Function:
    kinds: list[Function] = [lambda a, b: a * b, lambda a, _: abs(a), lambda a, b: (a > 0) * b]
    terms = [
        (rng.gauss(0, 1), rng.choice(kinds), rng.randrange(size), rng.randrange(size))
        for _ in range(rng.randint(1, 4))
    ]
    slopes = [rng.gauss(0, 1) for _ in range(size)]
    return lambda *x: sum(w * kind(x[i], x[j]) for w, kind, i, j in terms) + _dot(slopes, x)


def _dot(first: Any, second: Any) -> float:
    return float(sum(a * b for a, b in zip(first, second, strict=True)))


def _fit(rng: random.Random, truth: Function, names: str) -> Puzzle:
    cases = [(x, truth(*x)) for x in _points(rng, 30, len(names))]
    return Puzzle(_formula(names), lambda f: -math.hypot(*(f(*x) - y for x, y in cases)))


def polynomial(rng: random.Random) -> Puzzle:
    names = "abcd"[: rng.randint(2, 4)]
    return _fit(rng, _hidden(rng, len(names)), names)


def boundary(rng: random.Random) -> Puzzle:
    truth, points = _hidden(rng, 3), _points(rng, 60, 3)
    middle = statistics.median(truth(*x) for x in points)
    cases = [(x, truth(*x) > middle) for x in points]
    return Puzzle(_formula("abc"), lambda f: sum((f(*x) > 0) == side for x, side in cases))


def bowl(rng: random.Random) -> Puzzle:
    count = rng.randint(3, 12)
    rows, centre = _points(rng, count, count), _points(rng, 1, count)[0]
    goals = [_dot(row, centre) for row in rows]

    def score(f: Function) -> float:
        x = f()
        return -math.log(1e-9 + math.dist([_dot(row, x) for row in rows], goals))

    return Puzzle(_listed(rng, count, 0.5, 2), score)


def ripples(rng: random.Random) -> Puzzle:
    [centre] = _points(rng, 1, count := rng.randint(3, 10))

    def score(f: Function) -> float:
        gaps = [a - b for a, b in zip(f(), centre, strict=True)]
        return -sum(gap**2 + 2 - 2 * math.cos(5 * gap) for gap in gaps)

    return Puzzle(_listed(rng, count, 0.5, 2), score)


def _control(accelerate: Function, loss: Function, starts: list[float], most: float) -> Puzzle:
    def score(f: Function) -> float:
        total = 0.0
        for x in starts:
            speed = 0.0
            for _ in range(30):
                speed += 0.15 * (accelerate(x, speed) + max(-most, min(most, f(x, speed))))
                x += 0.15 * speed
                total += loss(x, speed)
        return -math.log(total + 1e-9)

    return Puzzle(_formula("xv"), score)


def parking(rng: random.Random) -> Puzzle:
    drag, slope = rng.uniform(0, 0.5), rng.uniform(-1, 1)
    starts = [rng.uniform(1, 4), rng.uniform(-4, -1)]
    return _control(
        lambda x, v: slope * math.tanh(abs(x)) - drag * v, lambda x, _: abs(x), starts, 3
    )


def swing(rng: random.Random) -> Puzzle:
    weight, starts = rng.uniform(2, 4), [rng.uniform(0.5, 3), rng.uniform(-3, -0.5)]
    return _control(
        lambda x, _: weight * math.sin(x), lambda x, v: 1 - math.cos(x) + 0.05 * v * v, starts, 2
    )


def curve(rng: random.Random) -> Puzzle:
    p, q, r = (rng.uniform(0.5, 2) for _ in range(3))
    return _fit(
        rng, lambda a, b, c: p * a * b / (1 + c * c) + q * max(a, c) + math.sin(r * b), "abc"
    )


def spread(rng: random.Random) -> Puzzle:
    """Points in a square, as far apart as can be."""

    def score(f: Function) -> float:
        values = [max(0.0, min(1.0, value)) for value in f()]
        points = list(zip(values[::2], values[1::2], strict=True))
        return min(math.dist(a, b) for n, a in enumerate(points) for b in points[:n])

    return Puzzle(_listed(rng, 2 * rng.randint(4, 7), 0.2, 0.8), score)


def schedule(rng: random.Random) -> Puzzle:
    """A priority for jobs, from length, weight and due time, for the least weighted lateness."""
    batches = [
        [(rng.uniform(0.2, 2), rng.uniform(0.2, 2), rng.uniform(0, 2)) for _ in range(12)]
        for _ in range(4)
    ]

    def score(f: Function) -> float:
        lateness = 0.0
        for jobs in batches:
            clock = 0.0
            for length, weight, due in sorted(jobs, key=lambda job: -f(*job)):
                clock += length
                lateness += weight * max(0.0, clock - 5 * due)
        return -lateness

    return Puzzle(_formula("pwd"), score)


TRAINING = {each.__name__: each for each in (polynomial, boundary, bowl, ripples, parking)}
HELDOUT = {each.__name__: each for each in (curve, spread, swing, schedule)}


def draw(family: str, number: int) -> Puzzle:
    return (TRAINING | HELDOUT)[family](random.Random(f"{family} {number}"))
