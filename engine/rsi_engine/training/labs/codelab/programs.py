"""Generates CodeLab's nearest-neighbour programs, and defines the edits between them."""

import itertools
from typing import NamedTuple

KERNELS = ("broadcast", "GEMM", "chunked GEMM", "k-d tree")
EDITS = {  # Each edit is added to the four fields of a `Program`, which wrap around.
    "next kernel": (1, 0, 0, 0),
    "previous kernel": (-1, 0, 0, 0),
    "flip selection": (0, 1, 0, 0),
    "flip dtype": (0, 0, 1, 0),
    "flip chunk": (0, 0, 0, 1),
    "next kernel, flip selection": (1, 1, 0, 0),
}
_DTYPES = ("float64", "float32")
_CHUNKS = (32, 128)
_GEMM = "({0} ** 2).sum(axis=1)[:, None] + (points ** 2).sum(axis=1) - 2 * {0} @ points.T"
_DISTANCES = (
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
    """Names one program by its four choices: an index into `KERNELS`, and three flags of 0 or 1."""

    kernel: int
    partial_sort: int
    float32: int
    large_chunks: int

    @property
    def name(self) -> str:
        """Describes the program's four choices in words."""
        selection = "select" if self.partial_sort else "sort"
        dtype = _DTYPES[self.float32]
        return f"{KERNELS[self.kernel]}, {selection}, {dtype}, {_CHUNKS[self.large_chunks]}"

    def edited(self, edit: tuple[int, ...], kernels: int) -> "Program":
        """Returns the program after one of `EDITS`, when `kernels` kernels are on offer."""
        sizes = (kernels, 2, 2, 2)
        fields = zip(self, edit, sizes, strict=True)
        return Program(*((value + change) % size for value, change, size in fields))

    def source(self, job: str) -> str:
        """Returns the program's Python source, for the job `nearest` or `within`."""
        dtype = f"np.{_DTYPES[self.float32]}"
        body = [f"queries, points = np.asarray(queries, {dtype}), np.asarray(points, {dtype})"]
        imports = "import numpy as np"
        if self.kernel < len(_DISTANCES):
            body += [*_DISTANCES[self.kernel], *_SELECTIONS[job][self.partial_sort]]
        else:
            imports += f"\n{_SCIPY_TREE}"
            body.append(f"return cKDTree(points, leafsize=CHUNK).{_TREE_CALLS[job]}")
        return _function(f"{imports}\n\nCHUNK = {_CHUNKS[self.large_chunks]}", job, body)


def every_program(kernels: int) -> list[Program]:
    """Lists all the programs that use the first `kernels` kernels, the starting program first."""
    flag = (0, 1)
    return [Program(*each) for each in itertools.product(range(kernels), flag, flag, flag)]


def library_sources(job: str) -> dict[str, str]:
    """Returns programs that do the job by one library call, with that library's defaults."""
    fitted = "NearestNeighbors().fit(points)"
    calls = {
        "nearest": f"{fitted}.kneighbors(queries, k, return_distance=False)",
        "within": f"np.array([*map(len, {fitted}.radius_neighbors(queries, radius, False))])",
    }
    sklearn = "import numpy as np\nfrom sklearn.neighbors import NearestNeighbors"
    distances = "import numpy as np\nfrom scipy.spatial.distance import cdist"
    squares = "squares = cdist(queries, points, 'sqeuclidean')"
    return {
        "scipy-tree": _function(_SCIPY_TREE, job, [f"return cKDTree(points).{_TREE_CALLS[job]}"]),
        "scipy-cdist": _function(distances, job, [squares, *_SELECTIONS[job][1]]),
        "scikit-learn": _function(sklearn, job, [f"return {calls[job]}"]),
    }


def _function(header: str, job: str, body: list[str]) -> str:
    lines = "".join(f"    {line}\n" for line in body)
    return f"{header}\n\n\ndef {job}(queries, points, {_LAST_ARGUMENTS[job]}):\n{lines}"
