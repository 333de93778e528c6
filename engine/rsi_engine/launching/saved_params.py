"""Saves a space to a repository's `rsi.toml`, and keeps that file's comments and other keys."""

from collections.abc import Sequence
from pathlib import Path

from rsi_engine.files.line_endings import plain, restyled
from rsi_engine.util.errors import UsageError, explaining_os_errors
from rsi_engine.util.files import write_file

_FILE_NAME = "rsi.toml"


def save_params(root: Path, params: Sequence[str]) -> Path:
    """Sets the key `param`, and returns the file's path. Raises `RunError` if it cannot."""
    import tomlkit  # It is slow to load.

    path = root / _FILE_NAME
    if path.is_symlink():  # The repository may be someone else's, and the link lead anywhere.
        raise UsageError(f"{path} is a link, so it is left as it is.")
    with explaining_os_errors(f"Cannot read {path}", UsageError):
        data = path.read_bytes() if path.exists() else b""
    try:
        original = data.decode()
        document = tomlkit.parse(plain(original))
    except (UnicodeDecodeError, tomlkit.exceptions.TOMLKitError) as error:
        raise UsageError(f"{path} is not TOML in UTF-8, so it is left as it is: {error}") from None
    array = tomlkit.array()
    array.extend(params)
    document["param"] = array.multiline(len(params) > 1)
    write_file(path, restyled(document.as_string(), original).encode())
    return path
