"""Reads text and settings files in any encoding that editors save, and writes files safely."""

import json
import logging
import os
import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rsi_engine.util.errors import UsageError, explaining_os_errors

MAX_TEXT_BYTES = 1_000_000
_BEFORE_VALUE = re.compile(r'(?m)^[- \xa0]*("?\w[\w.-]*"?[ \xa0]*[:=][ \xa0]*)?')
logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # It warns about every empty file.


def user_path(typed: str | Path) -> Path:
    """Expands a leading `~`. Unlike `Path.expanduser`, it leaves a name such as `~draft` alone."""
    if "\0" in str(typed):
        raise UsageError(f"{str(typed)!r} is not a path.")
    return Path(os.path.expanduser(typed))  # noqa: PTH111


def require_utf8(*names: str) -> None:
    """Refuses names and arguments with bytes that are not UTF-8, which no log could store."""
    for name in names:
        if re.search("[\ud800-\udfff]", name):
            raise UsageError(f"{name!a} has bytes that are not UTF-8. Rename or retype it.")


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    """Reads a text file, and ends its lines in `\\n`."""
    return _with_unix_line_ends(read_verbatim(path, limit))


def read_verbatim(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    """Reads a text file, and keeps its line endings."""
    with explaining_os_errors(f"Cannot read {path}", UsageError), path.open("rb") as file:
        data = file.read(limit + 1)
    if len(data) > limit:
        raise UsageError(f"{path} is over the limit of {limit:,} bytes.")
    text = _to_text(data)
    if "\0" in text:
        raise UsageError(f"{path} is not a text file. Save it as UTF-8.")
    return text


def decode(data: bytes) -> str:
    """Decodes UTF-8, UTF-16 with a byte order mark, or Windows-1252, and ends lines in `\\n`."""
    return _with_unix_line_ends(_to_text(data))


def _to_text(data: bytes) -> str:
    from bs4 import UnicodeDammit  # Here, because it is slow to load.

    # These are tried in order. Latin-1 accepts any bytes, so the library never has to guess.
    return UnicodeDammit(data, user_encodings=["utf-8", "cp1252", "latin-1"]).unicode_markup or ""


def _with_unix_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_table(path: Path) -> dict[str, Any]:
    """Reads a TOML, YAML or JSON file of settings, and puts its top-level keys in `snake_case`."""
    return parse_table(read_text(path), path)


def parse_table(text: str, path: Path) -> dict[str, Any]:
    """Does what `read_table` does, for a file whose text is at hand."""
    import yaml  # Here, because it is slow to load.

    # Text copied from a web page has no-break spaces, which YAML would take as part of a key.
    text = _BEFORE_VALUE.sub(lambda found: found[0].replace("\xa0", " "), text)
    form = {".toml": "TOML", ".json": "JSON"}.get(path.suffix.lower(), "YAML")
    loaders: dict[str, Callable[[str], Any]] = {
        "TOML": tomllib.loads,
        "JSON": json.loads,
        "YAML": _load_yaml,
    }
    try:
        table = loaders[form](text)
    except (ValueError, yaml.YAMLError) as error:
        cause = str(error)
        if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
            # YAML's own message quotes the line, which may hold a key.
            cause = f"{error.problem} (line {error.problem_mark.line + 1})"
        raise UsageError(f"{path} cannot be read as {form}: {cause}.") from error
    if table is None:
        return {}
    if not isinstance(table, dict):
        raise UsageError(f"{path} must hold named settings.")
    return {str(key).strip().lower().replace("-", "_"): value for key, value in table.items()}


def _load_yaml(text: str) -> Any:
    import yaml

    class Loader(yaml.SafeLoader):
        def _integer(self, node: yaml.ScalarNode) -> int:
            """Reads 010 as ten, as a person means it, where YAML would read octal."""
            if node.value.isdecimal():
                return int(node.value)
            return self.construct_yaml_int(node)

    Loader.add_constructor("tag:yaml.org,2002:int", Loader._integer)
    return yaml.load(text, Loader)


def write_atomically(path: Path, data: bytes) -> None:
    """Writes a file whole or not at all."""
    draft = path.with_name(f".{path.name}.new")
    try:
        draft.write_bytes(data)
        draft.replace(path)
    except OSError:
        draft.unlink(missing_ok=True)
        raise


def write_file(path: Path, data: bytes) -> None:
    """Writes a file whole or not at all, makes its folders, and raises `RunError` on failure."""
    with explaining_os_errors(f"Cannot write {path}"):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, data)
