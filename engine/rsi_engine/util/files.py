"""Reads text as people really save it."""

import codecs
import json
import tomllib
from pathlib import Path
from typing import Any

from rsi_engine.util.errors import RunError, UsageError

MAX_TEXT_BYTES = 1_000_000


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from error
    if len(data) > limit:
        raise UsageError(f"{path} is over the limit of {limit:,} bytes.")
    if "\0" in (text := decode(data)):
        raise UsageError(f"{path} is not a text file. Save it as UTF-8.")
    return text


def decode(data: bytes) -> str:
    """Any of UTF-8, UTF-16 with a BOM, or Windows-1252; lines end in `\\n` afterwards."""
    try:
        is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = data.decode("utf-16" if is_wide else "utf-8-sig")
    except UnicodeDecodeError:
        text = data.decode("cp1252", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_table(path: Path) -> dict[str, Any]:
    """A TOML, YAML or JSON file of settings, with its top-level keys in `snake_case`."""
    import yaml

    class Loader(yaml.SafeLoader):
        def integer(self, node: yaml.ScalarNode) -> int:
            """To a person, 010 is ten, though YAML says eight."""
            return int(node.value) if node.value.isdecimal() else self.construct_yaml_int(node)

    Loader.add_constructor("tag:yaml.org,2002:int", Loader.integer)
    text = read_text(path)
    loaders = {".toml": tomllib.loads, ".json": json.loads}
    try:
        table = loaders.get(path.suffix.lower(), lambda text: yaml.load(text, Loader))(text)
    except (ValueError, yaml.YAMLError) as error:
        mark = getattr(error, "problem_mark", None)
        # YAML's own message quotes the line, which may hold a key.
        cause = f"{getattr(error, 'problem', '')} (line {mark.line + 1})" if mark else error
        raise UsageError(f"{path} cannot be read: {cause}.") from error
    if not isinstance(table, dict | None):
        raise UsageError(f"{path} must hold named settings.")
    return {str(k).strip().lower().replace("-", "_"): v for k, v in (table or {}).items()}


def write_atomically(path: Path, data: bytes) -> None:
    draft = path.with_name(f".{path.name}.new")
    try:
        draft.write_bytes(data)
        draft.replace(path)
    except OSError:
        draft.unlink(missing_ok=True)
        raise


def write_file(path: Path, data: bytes) -> None:
    """Whole or not at all, with any folders that it needs, and a clear error."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, data)
    except OSError as error:
        raise RunError(f"Cannot write {path}: {error.strerror}.") from error
