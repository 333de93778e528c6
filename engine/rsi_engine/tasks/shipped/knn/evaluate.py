"""Times each call from outside, in turn with the plain search, on inputs that it never repeats."""

import statistics
from time import perf_counter

import numpy as np
import reference

# Queries, points, dimension, k.
SHAPES = [(96, 1200, 24, 5), (128, 800, 48, 9), (192, 1000, 4, 7)]
REPEATS = 3


def _timed(function, *arguments):
    began = perf_counter()
    return function(*arguments), perf_counter() - began


def evaluate(program, seed):
    gains = {}
    for number, (*size, k) in enumerate(SHAPES):
        ratios = []
        for repeat in range(REPEATS):
            inputs = reference.make_inputs([seed, number, repeat], *size)
            truth, plain = _timed(reference.nearest, *inputs, k)
            answer, seconds = _timed(program.nearest, *inputs, k)
            if not reference.is_exact(np.asarray(answer), truth):
                raise ValueError(f"the neighbours are wrong in {size[2]} dimensions")
            ratios.append(plain / seconds)
        gains[f"in_{size[2]}_dimensions"] = statistics.median(ratios)
    return {"score": statistics.geometric_mean(gains.values()), **gains}
