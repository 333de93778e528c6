"""Reads samples in py-spy's raw format, and keeps the frames that are the repository's."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable

from rsi_sandbox.worker.common.errors import clean_text

Frame = tuple[str, str, int]
"""Has the fields of a `profile_protocol.Frame`."""
Counts = Counter[tuple[Frame, ...]]

_FRAME = re.compile(r"(?P<function>.*?) \((?P<file>[^()]*|/.*):(?P<line>\d{1,9})\)")
_PROCESS = re.compile(r"process (\d+)")
_MAX_FRAMES = 60
_MAX_NAME = 200


def read_stacks(
    text: str, root: str, is_own: Callable[[str], bool], *, has_start_up: bool = True
) -> Counts:
    """Counts the samples by stack. A process that never ran the repository's code is left out.

    Without `has_start_up`, so are imports, and whatever the repository's code has not called.
    """
    by_process = defaultdict[str, Counts](Counter)
    for line in text.split("\n"):
        stack, _, count = line.rpartition(" ")
        parts = stack.split(";")
        processes = [found[1] for found in map(_PROCESS.match, parts) if found]
        if count.isdecimal() and len(count) < 19:
            frames = _own_frames(parts, root, is_own)
            if has_start_up or (frames and "<frozen importlib._bootstrap" not in stack):
                by_process["".join(processes[-1:])][frames] += int(count)
    kept = (counts for counts in by_process.values() if any(counts.keys()))
    return sum(kept, Counts())


def _own_frames(parts: list[str], root: str, is_own: Callable[[str], bool]) -> tuple[Frame, ...]:
    frames: dict[Frame, None] = {}
    for part in reversed(parts):
        found = _FRAME.fullmatch(part)
        if found is None or _PROCESS.match(part):
            continue
        function = clean_text(found["function"][:_MAX_NAME])
        file = found["file"]
        line = int(found["line"])
        path = os.path.normpath(file).removeprefix(f"{root}/")
        if line and is_own(path):
            frames[function, path, line] = None
        elif not line and not file.startswith("<") and "/" not in file:
            frames[function, "", 0] = None
    return tuple(frames)[:_MAX_FRAMES]
