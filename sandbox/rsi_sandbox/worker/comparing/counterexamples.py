"""Packs a counterexample into bounded bytes, by which any worker can replay it."""

import base64
import json
import re
import zlib
from typing import Any

_MAX_BYTES = 256 << 10
_MAX_UNPACKED_BYTES = 64 << 20


def counterexample(text: str, content: dict[str, Any]) -> dict[str, str]:
    """Returns the fields of a `Counterexample`. Its content is a `trial`, or a `stage` to watch.

    A recorded trial that is too large is named by its `key`. Any other is found again by search.
    """
    data = zlib.compress(json.dumps(content).encode())
    if len(data) > _MAX_BYTES:
        key = content.get("trial", {}).get("key")
        data = zlib.compress(json.dumps({"key": key}).encode())
    return {"text": text, "data": base64.b64encode(data).decode()}


def content_of(fields: dict[str, str]) -> dict[str, Any]:
    """Returns what `counterexample` was given, or nothing if the data is damaged."""
    try:
        data = zlib.decompressobj().decompress(
            base64.b64decode(fields["data"]), _MAX_UNPACKED_BYTES
        )
        return dict(json.loads(data))
    except (ValueError, TypeError, zlib.error):
        return {}


def readable(data: bytes) -> str:
    """Shows what text is inside a counterexample's data, without unpickling any of it."""
    text = json.dumps(content_of({"data": base64.b64encode(data).decode()}))
    packed = (
        each for each in re.findall(r'"([A-Za-z0-9+/]{20,}={0,2})"', text) if len(each) % 4 == 0
    )
    return "\n".join([text, *(base64.b64decode(each).decode("latin-1") for each in packed)])
