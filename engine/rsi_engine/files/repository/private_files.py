"""Finds the files that are there to hold secrets. Commands get them, but a run never keeps them."""

import collections
import contextlib
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from rsi_engine.util import keys
from rsi_sandbox.backends.toolchain import is_environment

_KEY_FILE = re.compile(
    r"(?i)\.env(\.(?!example|sample|template)[\w.-]+)?|[\w.-]+\.(env|pem|key|p12|pfx|jks)"
    r"|\.(envrc|netrc|pypirc|npmrc|pgpass|git-credentials)|id_(rsa|dsa|ecdsa|ed25519)"
    r"|\.?(secrets?|credentials?)(\.(json|ya?ml|toml|ini|cfg|txt))?"
)
_SETTINGS = re.compile(r"(?i)\.?[^.]*|.*\.(ini|cfg|conf|toml|ya?ml|json|py|txt)")
_SECRET_SETTING = re.compile(
    r"""(?im)(?:key|token|secret|pass\w*|auth|pwd)["']?[ \t]*[:=][ \t]*"""
    r"""["']?([!#-&(-~]{12,})["',\s]*$"""
)
_MAX_FILES_SEARCHED = 2000
_MAX_PATHS_LISTED = 20_000
_MAX_SETTINGS_BYTES = 100_000


def is_key_file(path: str) -> bool:
    """Says whether a file's name shows that it is there to hold keys."""
    return _KEY_FILE.fullmatch(path.rpartition("/")[2]) is not None


def settings_files(root: Path, names: list[str]) -> list[str]:
    """Lists the small files under these paths that may be settings, the shallowest first."""
    found = itertools.islice(_walk(root, names), _MAX_FILES_SEARCHED)
    return [str(path.relative_to(root)) for path in found]


def remember_secrets(paths: dict[str, str]) -> None:
    """Has the keys of these files masked from now on. In a key file, a value's name is enough."""
    keys.remember_from(map(Path, paths.values()))
    for name in filter(is_key_file, paths):
        text = keys.searchable(Path(paths[name])).decode(errors="replace")
        values = _SECRET_SETTING.findall(text)
        keys.remember(each for each in values if re.search(r"\d", each) and "://" not in each)


def _walk(root: Path, names: list[str]) -> Iterator[Path]:
    waiting = collections.deque(root / name for name in names)
    for _ in range(_MAX_PATHS_LISTED):
        if not waiting:
            return
        path = waiting.popleft()
        with contextlib.suppress(OSError):
            if path.is_symlink():
                continue
            if path.is_dir() and not is_environment(path):
                waiting += itertools.islice(path.iterdir(), _MAX_FILES_SEARCHED)
            is_named_so = is_key_file(path.name) or _SETTINGS.fullmatch(path.name)
            if is_named_so and path.is_file() and path.stat().st_size <= _MAX_SETTINGS_BYTES:
                yield path
