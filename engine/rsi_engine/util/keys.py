"""Puts a mask in place of each key in a text, and puts keys back where only the user sees them.

A mask is as long as its key and is the same each time, so a masked file keeps its layout and a
patch to it also fits the real one. This process remembers each key that it has seen, and from then
on masks it wherever it occurs.
"""

import codecs
import hashlib
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from rsi_engine.util.key_finding import MASK_WORD, MODEL_KEY, find_keys

T = TypeVar("T")
MAX_SEARCHED_BYTES = 10_000_000
_KEY_VARIABLE = re.compile(r".*_(API_KEY|AUTH_TOKEN|OAUTH_TOKEN)")
_INLINE_KEY = re.compile(r"""(?i)(api[_-]?key|auth[_-]token)[= ]+["']?(\w+=)?[\w-]{16,}""")
_MASK = re.compile(rf"{MASK_WORD}[0-9a-f]{{2,8}}x")
_DIGEST = re.compile(r"[0-9a-f]*")
_MIN_LENGTH = 12  # A shorter value is a placeholder, and may be a word of a program.
_PART = 16  # So much of a key's start or end is masked even without the rest.

_masks: dict[str, str] = {}  # The mask of each key that has been seen.


def own_keys() -> list[str]:
    """Returns the values of the environment variables that hold API keys or tokens."""
    values = (os.environ[name].strip() for name in os.environ if _KEY_VARIABLE.fullmatch(name))
    return [value for value in values if len(value) >= _MIN_LENGTH]


def remember(keys: Iterable[str]) -> None:
    """Has these keys masked from now on, whatever they look like and whatever is around them."""
    for key in keys:
        if key not in _masks:
            _masks[key] = _mask_of(key)


def remember_from(paths: Iterable[Path]) -> list[Path]:
    """Remembers the keys in these files, and returns the files that hold any."""
    remember(own_keys())
    with_keys = []
    for path in paths:
        keys = keys_in(searchable(path))
        remember(keys)
        if keys:
            with_keys.append(path)
    return with_keys


def keys_in(content: bytes) -> set[str]:
    """Returns the keys that a file's content is seen to hold. A binary file is not searched."""
    text = _text_of(content)
    return set() if "\0" in text else find_keys(text)


def masked(text: str) -> str:
    """Returns the text with a mask in place of each key."""
    remember(find_keys(text))
    return _with_masks(text, _masks)


def masked_file(content: bytes) -> bytes:
    """Masks the keys that are remembered. The caller has searched the file for new ones."""
    return _bytes_like(content, _with_masks(_text_of(content), _masks)) if _masks else content


def masked_throughout(value: T, *, is_output: bool = False) -> T:
    """Masks each text in a struct or a container.

    In a program's output, what is left of a key that was cut short is masked too.
    """
    known = len(_masks)
    result: T = _walked(value, _masked_output if is_output else masked)
    # A key that was found late may also be in a text that came earlier.
    return result if len(_masks) == known else masked_throughout(result, is_output=is_output)


def unmasked(text: str, real: str) -> str:
    """Puts back the remembered keys. Those in the text `real` go first, as two may share a mask."""
    for key in sorted(_masks, key=lambda key: (key not in real, -len(key))):
        text = text.replace(_masks[key], key)
    return text


def for_sandbox(content: bytes, source: Path) -> bytes:
    """Gives a masked file the keys that the user's own has, but for those of model providers."""
    text = _text_of(content)
    if not has_mask(text):
        return content
    real = _text_of(searchable(source))
    is_unchanged = masked(real) == text
    own = own_keys()
    providers = {key: mask for key, mask in _masks.items() if key in own or MODEL_KEY.match(key)}
    restored = real if is_unchanged else unmasked(text, real)
    return _bytes_like(content, _with_masks(restored, providers))


def has_mask(text: str | bytes) -> bool:
    """Says whether a mask stands for a key somewhere in the text."""
    if isinstance(text, bytes):
        text = _text_of(text)
    return MASK_WORD in text and _MASK.search(text) is not None


def holds_key(command: str) -> bool:
    """Says whether a command line has a key in it, or something that looks like one."""
    remember(own_keys())
    return masked(command) != command or _INLINE_KEY.search(command) is not None


def _masked_output(text: str) -> str:
    text = masked(text)
    for key, mask in list(_masks.items()):
        for part in (key[:_PART], key[-_PART:]) if len(key) > _PART else ():
            if part in text and part not in mask:
                text = re.sub(rf"[\w+/-]*{re.escape(part)}[\w+/-]*", MASK_WORD, text)
    return text


def _walked(value: Any, mask: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        is_plain = len(value) < _MIN_LENGTH or _DIGEST.fullmatch(value)
        return value if is_plain and value not in _masks else mask(value)
    if isinstance(value, msgspec.Struct):
        changes = {}
        for name in value.__struct_fields__:
            old = getattr(value, name)
            if old and not isinstance(old, int | float):
                changes[name] = _walked(old, mask)
        return msgspec.structs.replace(value, **changes)
    if isinstance(value, dict):
        return {_walked(name, mask): _walked(each, mask) for name, each in value.items()}
    if type(value) in (list, tuple) and value and not isinstance(value[0], int | float):
        return type(value)(_walked(each, mask) for each in value)
    return value


def _mask_of(key: str) -> str:
    """Keeps a provider's prefix, which programs check. A short key gives away less of its hash."""
    public = MODEL_KEY.match(key)
    digest = hashlib.sha256(os.fsencode(key)).hexdigest()[: min(len(key) // 3, 8)]
    return f"{public[0] if public else ''}{MASK_WORD}{digest}x".ljust(len(key), "x")


def _with_masks(text: str, masks: dict[str, str]) -> str:
    for key in sorted((key for key in list(masks) if key in text), key=len, reverse=True):
        text = text.replace(key, masks[key])
    return text


def _codec(content: bytes) -> str:
    """Names a codec that shows a file's ASCII as it is, and can give back every byte."""
    is_wide = content.startswith(codecs.BOM_UTF16_LE) and len(content) % 2 == 0
    return "utf-16-le" if is_wide else "latin-1"


def _text_of(content: bytes) -> str:
    return content.decode(_codec(content), "surrogatepass")


def _bytes_like(content: bytes, text: str) -> bytes:
    return text.encode(_codec(content), "surrogatepass")


def searchable(path: Path) -> bytes:
    """Returns a file's content, or nothing if it is gone, unreadable or too large to search."""
    try:
        is_fit = path.is_file() and path.stat().st_size <= MAX_SEARCHED_BYTES
        return path.read_bytes() if is_fit else b""
    except OSError:
        return b""


remember(own_keys())
