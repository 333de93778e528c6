"""Describes floats in bulk, and the values of NumPy, SciPy, pandas and torch.

None of these libraries is imported here: a value can only be theirs if the program has done so.
"""

from __future__ import annotations

import array
import base64
import hashlib
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

_MAX_FLOATS = 2048
Description = dict[str, Any]


def is_instance(value: Any, module: str, name: str) -> bool:
    """Says whether a value is of a library's class, without importing the library."""
    cls = getattr(sys.modules.get(module), name, None)
    return isinstance(cls, type) and issubclass(type(value), cls)


def is_sparse(value: Any) -> bool:
    """Says whether a value is one of SciPy's sparse matrices or arrays."""
    return type(value).__module__.startswith("scipy.sparse") and hasattr(value, "tocoo")


def digest(data: bytes) -> str:
    """Returns a short hash."""
    return hashlib.sha256(data).hexdigest()[:16]


def describe_floats(values: Sequence[float], bits: int = 64) -> Description:
    """Describes floats. Of many, it keeps a sample, and the mean of each run between two."""
    scale = max(map(abs, filter(math.isfinite, values)), default=0.0)
    if len(values) > _MAX_FLOATS:
        gap = _gap(len(values))
        means = [sum(values[at : at + gap]) / gap for at in range(0, len(values), gap)]
        values = [*values[::gap], *means]
    return _packed(values, scale, bits)


def _array_floats(values: Any, bits: int) -> Description:
    """Does what `describe_floats` does, at NumPy's speed."""
    numpy = sys.modules["numpy"]
    values = values.astype(float).ravel()
    scale = float(numpy.abs(values).max(initial=0.0, where=numpy.isfinite(values)))
    if len(values) > _MAX_FLOATS:
        gap = _gap(len(values))
        with numpy.errstate(all="ignore"):
            means = numpy.add.reduceat(values, range(0, len(values), gap)) / gap
        values = numpy.concatenate([values[::gap], means])
    return _packed(values.tolist(), scale, bits)


def _gap(count: int) -> int:
    # An odd stride samples every column, and not just one.
    return math.ceil(count / _MAX_FLOATS) | 1


def _packed(values: Sequence[float], scale: float, bits: int) -> Description:
    packed = base64.b64encode(array.array("d", values).tobytes()).decode()
    return {"floats": packed, "scale": scale, "bits": bits}


def describe_library_value(value: Any, describe: Callable[[Any], Any]) -> Description | None:
    """Describes an array, a tensor or a table, and returns None for anything else."""
    if is_instance(value, "numpy.ma", "MaskedArray"):
        mask = sys.modules["numpy.ma"].getmaskarray(value)
        return {"parts": [describe(mask), describe(value.compressed())]}
    if is_instance(value, "numpy", "ndarray") or is_instance(value, "numpy", "generic"):
        return _array(sys.modules["numpy"].asarray(value), describe)
    if is_instance(value, "torch", "Tensor"):
        return _tensor(value)
    if is_sparse(value):
        return _sparse(value, describe)
    if is_instance(value, "pandas", "DataFrame"):
        columns = [_column(column, describe) for _, column in value.items()]
        return {"parts": [describe(value.index), describe(value.columns), *columns]}
    if is_instance(value, "pandas", "Series"):
        return {"parts": [describe(value.index), describe(value.name), _column(value, describe)]}
    if is_instance(value, "pandas", "Index"):
        parts = [describe(list(value.names)), describe(value.tolist())]
        return {"type": "Index", "parts": parts}
    return None


def _array(value: Any, describe: Callable[[Any], Any]) -> Description:
    form = {"form": f"{value.dtype.name} of shape {value.shape}"}
    if value.dtype.kind == "f":
        return {**form, **_array_floats(value, 8 * value.itemsize)}
    if value.dtype.kind == "c":
        numbers = sys.modules["numpy"].stack([value.real, value.imag])
        return {**form, **_array_floats(numbers, 4 * value.itemsize)}
    if value.dtype.kind in "biumM":
        return {**form, "exact": digest(value.tobytes())}
    # The width of an array of text is only room to spare.
    return {"form": f"shape {value.shape}", "parts": [describe(value.tolist())]}


def _tensor(value: Any) -> Description:
    form = {"form": f"{value.dtype} of shape {tuple(value.shape)} on {value.device.type}"}
    value = value.detach().cpu().to_dense()
    if value.is_complex():
        value = sys.modules["torch"].view_as_real(value.resolve_conj())
    cells = value.flatten().tolist()
    if value.is_floating_point():
        return {**form, **describe_floats(cells, 8 * value.element_size())}
    return {**form, "exact": digest(repr(cells).encode())}


def _sparse(value: Any, describe: Callable[[Any], Any]) -> Description:
    form = f"{value.dtype.name} of shape {value.shape}"
    if math.prod(value.shape) <= 250_000:
        return {"form": form, "parts": [describe(value.toarray())]}
    # Products with fixed vectors do not depend on which zeros are stored, or in what order.
    numpy = sys.modules["numpy"]
    kind = value.dtype if value.dtype.kind in "fc" else float
    right = (2 + numpy.sin(numpy.arange(value.shape[-1]))).astype(kind)
    left = (2 + numpy.cos(numpy.arange(value.shape[0]))).astype(kind)
    return {"form": form, "parts": [describe(value @ right), describe(value.T @ left)]}


def _column(column: Any, describe: Callable[[Any], Any]) -> Description:
    is_numpy = is_instance(column.dtype, "numpy", "dtype")
    cells = column.to_numpy() if is_numpy else column.tolist()
    return {"type": "column", "form": str(column.dtype), "parts": [describe(cells)]}
