"""Reads a file of a task's folder for a run to keep, with no key in it."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rsi_engine.util import keys
from rsi_engine.util.files import decode

_PLACEHOLDER = re.compile(
    r"(?i)^\$\{?\w+\}?$|^(none|null|empty|)$|your|dummy|xxx|example|placeholder|no-key|\.\.\."
)


def without_keys(path: Path) -> bytes:
    """Returns a file's content, with its keys masked."""
    data = path.read_bytes()
    keys.remember([*keys.own_keys(), *keys.keys_in(data)])
    data = keys.masked_file(data)
    if path.suffix.lower() not in (".yaml", ".yml"):
        return data
    text = decode(data)
    places = sorted(set(_keys_in_config(text)), reverse=True)
    for start, end in places:
        text = f'{text[:start]}""{text[end:]}'
    return text.encode() if places else data


def _keys_in_config(text: str) -> Iterator[tuple[int, int]]:
    """Finds each `api_key` in another tool's config, where it is a key whatever it looks like."""
    if not re.search(r"(?m)^llm:", text):
        return
    import yaml

    with contextlib.suppress(yaml.YAMLError, RecursionError):
        for node in _api_key_nodes(yaml.compose(text, yaml.SafeLoader)):
            start = node.start_mark.index
            yield start, start + len(text[start : node.end_mark.index].rstrip())


def _api_key_nodes(node: Any) -> Iterator[Any]:
    if node.id == "sequence":
        for item in node.value:
            yield from _api_key_nodes(item)
    elif node.id == "mapping":
        for name, value in node.value:
            is_key = str(name.value).lower().replace("-", "_").endswith("api_key")
            if value.id != "scalar":
                yield from _api_key_nodes(value)
            elif is_key and not _PLACEHOLDER.search(value.value.strip()):
                yield value
