"""CodeLab's programs, and the edits that lead from one to another."""

import itertools
from typing import NamedTuple

KERNELS = ("broadcast", "GEMM", "chunked GEMM", "k-d tree")
EDITS = {
    "next kernel": (1, 0, 0, 0),
    "previous kernel": (-1, 0, 0, 0),
    "flip selection": (0, 1, 0, 0),
    "flip dtype": (0, 0, 1, 0),
    "flip chunk": (0, 0, 0, 1),
    "next kernel, flip selection": (1, 1, 0, 0),
}
_GEMM = "({0} ** 2).sum(axis=1)[:, None] + (points ** 2).sum(axis=1) - 2 * {0} @ points.T"
_SQUARES = (
    ["squares = ((queries[:, None] - points[None]) ** 2).sum(axis=2)"],
    [f"squares = {_GEMM.format('queries')}"],
    [
        "parts = [queries[n : n + CHUNK] for n in range(0, len(queries), CHUNK)]",
        f"squares = np.vstack([{_GEMM.format('part')} for part in parts])",
    ],
)
_SELECTIONS = {
    "nearest": (
        ["return np.argsort(squares, axis=1)[:, :k]"],
        [
            "near = np.argpartition(squares, k - 1, axis=1)[:, :k]",
            "order = np.argsort(np.take_along_axis(squares, near, axis=1), axis=1)",
            "return np.take_along_axis(near, order, axis=1)",
        ],
    ),
    "within": (
        ["return np.array([row.searchsorted(radius**2, 'right') for row in np.sort(squares)])"],
        ["return np.count_nonzero(squares <= radius**2, axis=1)"],
    ),
}
_TREE_CALLS = {
    "nearest": "query(queries, k)[1]",
    "within": "query_ball_point(queries, radius, return_length=True)",
}
_LAST_ARGUMENTS = {"nearest": "k", "within": "radius"}
_SCIPY_TREE = "from scipy.spatial import cKDTree"


class Program(NamedTuple):
    kernel: int
    partial: int
    """Whether it selects without a full sort."""
    single: int
    large_chunks: int

    @property
    def name(self) -> str:
        selection, dtype = ("sort", "select")[self.partial], ("float64", "float32")[self.single]
        return f"{KERNELS[self.kernel]}, {selection}, {dtype}, {self._chunk}"

    @property
    def _chunk(self) -> int:
        return (32, 128)[self.large_chunks]

    def edited(self, edit: tuple[int, ...], kernels: int) -> "Program":
        sizes = (kernels, 2, 2, 2)
        return Program(*((a + b) % n for a, b, n in zip(self, edit, sizes, strict=True)))

    def source(self, job: str) -> str:
        dtype = ("np.float64", "np.float32")[self.single]
        body = [f"queries, points = np.asarray(queries, {dtype}), np.asarray(points, {dtype})"]
        imports = "import numpy as np"
        if self.kernel < len(_SQUARES):
            body += [*_SQUARES[self.kernel], *_SELECTIONS[job][self.partial]]
        else:
            imports += f"\n{_SCIPY_TREE}"
            body.append(f"return cKDTree(points, leafsize=CHUNK).{_TREE_CALLS[job]}")
        return _function(f"{imports}\n\nCHUNK = {self._chunk}", job, body)


def every_program(kernels: int) -> list[Program]:
    """The first is the starting program."""
    return [Program(*each) for each in itertools.product(range(kernels), *[(0, 1)] * 3)]


def libraries(job: str) -> dict[str, str]:
    """What someone would call instead, with each library's own defaults."""
    fitted = "NearestNeighbors().fit(points)"
    asked = {
        "nearest": f"{fitted}.kneighbors(queries, k, return_distance=False)",
        "within": f"np.array([*map(len, {fitted}.radius_neighbors(queries, radius, False))])",
    }
    sklearn = "import numpy as np\nfrom sklearn.neighbors import NearestNeighbors"
    distances = "import numpy as np\nfrom scipy.spatial.distance import cdist"
    squares = "squares = cdist(queries, points, 'sqeuclidean')"
    return {
        "scipy-tree": _function(_SCIPY_TREE, job, [f"return cKDTree(points).{_TREE_CALLS[job]}"]),
        "scipy-cdist": _function(distances, job, [squares, *_SELECTIONS[job][1]]),
        "scikit-learn": _function(sklearn, job, [f"return {asked[job]}"]),
    }


def _function(header: str, job: str, body: list[str]) -> str:
    lines = "".join(f"    {line}\n" for line in body)
    return f"{header}\n\n\ndef {job}(queries, points, {_LAST_ARGUMENTS[job]}):\n{lines}"
