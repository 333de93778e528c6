"""Converts built-in values and arrays to bytes and back. Unlike pickle, decoding runs no code."""

import io
import json
import math
import struct
from typing import Any

import numpy as np

from rsi_sandbox.worker.common.channel import LENGTH

_CONTAINERS: dict[str, type] = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}
_ARRAY_KINDS = "biufc"
# A lone number is the commonest result by far, so it follows an empty header and a letter.
_NUMBERS = {float: (b"\0\0\0\0d", struct.Struct("d")), int: (b"\0\0\0\0q", struct.Struct("q"))}
_NUMBER_FORMATS = dict(_NUMBERS.values())


class UnsupportedData(Exception):
    """Reports a value of a type that cannot be encoded, or bytes that cannot be decoded."""


class NotFinite(Exception):
    """Reports a NaN or an infinity where only finite numbers are allowed."""


def encode(value: Any) -> bytes:
    """Encode a value as a JSON header followed by the raw bytes of its arrays."""
    number = _NUMBERS.get(type(value))
    if number and -(2**63) <= value < 2**63:
        return number[0] + number[1].pack(value)
    return _encode_any(value)


def _encode_any(value: Any) -> bytes:
    buffers: list[bytes] = []

    def to_json(item: Any) -> Any:
        if isinstance(item, np.generic) and item.dtype.kind in "biuf":
            return item.item()
        if item is None or isinstance(item, bool | int | float | str):
            return item
        if isinstance(item, complex):
            return ["complex", item.real, item.imag]
        if isinstance(item, bytes):
            buffers.append(item)
            return ["bytes", len(item)]
        if isinstance(item, np.ndarray) and item.dtype.kind in _ARRAY_KINDS:
            buffers.append(item.tobytes())
            return ["array", item.dtype.str, *item.shape]
        if isinstance(item, dict):
            return ["dict", *(to_json(part) for pair in item.items() for part in pair)]
        for name, container in _CONTAINERS.items():
            if isinstance(item, container):
                return [name, *map(to_json, item)]  # type: ignore[call-overload]
        raise UnsupportedData(type(item).__name__)

    header = json.dumps(to_json(value)).encode()
    return b"".join([LENGTH.pack(len(header)), header, *buffers])


def decode(data: bytes, *, finite: bool) -> Any:
    """Rebuild a value from untrusted bytes. With `finite`, refuse NaN and infinity."""
    if len(data) == 13 and (number := _NUMBER_FORMATS.get(data[:5])):
        [value] = number.unpack_from(data, 5)
        if finite and not math.isfinite(value):
            raise NotFinite
        return value
    return _decode_any(data, finite)


def _decode_any(data: bytes, finite: bool) -> Any:
    stream = io.BytesIO(data)

    def take(size: int) -> bytes:
        chunk = stream.read(size)
        if len(chunk) != size:
            raise ValueError("the data is cut short")
        return chunk

    def require_finite(numbers: Any) -> Any:
        if finite and not np.isfinite(numbers).all():
            raise NotFinite
        return numbers

    def from_json(item: Any) -> Any:
        if type(item) is float:
            return item if math.isfinite(item) else require_finite(item)
        if item is None or type(item) in (bool, int, str):
            return item
        tag, *rest = item
        if tag == "complex":
            return require_finite(complex(*rest))
        if tag == "bytes":
            return take(*rest)
        if tag == "array" and (dtype := np.dtype(str(rest[0]))).kind in _ARRAY_KINDS:
            shape = [int(size) for size in rest[1:]]
            flat = np.frombuffer(take(math.prod(shape) * dtype.itemsize), dtype)
            return require_finite(flat.reshape(shape).copy())
        parts = [from_json(part) for part in rest]
        if tag == "dict":
            return dict(zip(parts[::2], parts[1::2], strict=True))
        return _CONTAINERS[tag](parts)

    try:
        return from_json(json.loads(take(LENGTH.unpack(take(LENGTH.size))[0])))
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError, SyntaxError) as e:
        raise UnsupportedData("malformed data") from e
