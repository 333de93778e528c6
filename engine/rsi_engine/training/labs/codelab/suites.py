"""Defines CodeLab's training and held-out workloads, and the features that a learner sees."""

import math
import random
from typing import NamedTuple

from rsi_engine.training.labs.codelab.programs import Program


class Workload(NamedTuple):
    """Describes one input: the job, `nearest` or `within`, and the shape and seed of its data."""

    job: str
    queries: int
    points: int
    dimension: int
    k: int
    shift: float  # How far the data is from the origin.
    seed: int

    @property
    def name(self) -> str:
        """Describes the workload in a few words."""
        shift = f", shifted {self.shift:g}" if self.shift else ""
        return f"{self.job} {self.queries}×{self.points}×{self.dimension}, k {self.k}{shift}"


class Suite(NamedTuple):
    """Holds a set of workloads, the number of kernels on offer, and the edits in an episode."""

    training: list[Workload]
    heldout: list[Workload]
    kernels: int
    edits: int
    is_harder: bool

    def features(self, workload: Workload, program: Program, edits_left: int) -> list[float]:
        """Returns what a learner sees of its workload and its program, as numbers near 1."""
        features = [
            math.log1p(workload.queries) / 6,
            math.log1p(workload.points) / 8,
            math.log1p(workload.dimension) / 6,
            workload.k / 20,
            program.kernel / 2,
            program.partial_sort,
            program.float32,
            program.large_chunks,
            edits_left / 5,
        ]
        if self.is_harder:
            features += [program.kernel == kernel for kernel in range(self.kernels)]
            features += [workload.job == "within", workload.shift > 0]
            features.append(math.log2(workload.dimension) - 3)  # The dimension matters most.
        return features


def _published(first_seed: int, *shapes: tuple[int, int, int, int]) -> list[Workload]:
    return [Workload("nearest", *shape, 0.0, first_seed + n) for n, shape in enumerate(shapes)]


def _generate(first_seed: int, count: int) -> list[Workload]:
    """Draws workloads that pair every dimension with each job. A third are far from the origin."""
    workloads = []
    for n, seed in enumerate(range(first_seed, first_seed + count)):
        rng = random.Random(seed)
        dimension = (2, 3, 4, 6, 12, 24, 40, 64)[n % 8]
        pairs = min(200_000, 1_500_000 // dimension)
        points = rng.randint(500, 1200)
        queries = round(pairs * rng.uniform(0.6, 1.0) / points)
        job = ("nearest", "within")[n // 8 % 2]
        shift = 100.0 if n % 3 == 2 else 0.0
        k = rng.randint(3, 12)
        workloads.append(Workload(job, queries, points, dimension, k, shift, seed))
    return workloads


SUITES = {
    "published": Suite(
        _published(1000, (16, 320, 24, 5), (24, 480, 32, 7), (32, 700, 40, 9), (40, 960, 28, 11)),
        _published(6000, (18, 400, 48, 6), (36, 1050, 56, 10), (48, 1450, 64, 13)),
        kernels=3,
        edits=5,
        is_harder=False,
    ),
    "harder": Suite(_generate(2000, 32), _generate(7000, 16), kernels=4, edits=3, is_harder=True),
}
