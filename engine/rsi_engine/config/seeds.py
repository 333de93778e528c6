"""Reads and writes lists of seeds as people type them: `0-4`, `1,5,9`, or a mix of both."""

import itertools
import re
from collections.abc import Sequence

MAX_SEEDS = 10_000
_MAX_SEED = 2**32 - 1


def parse_seeds(text: str) -> tuple[int, ...]:
    if text.strip().lower() == "none":
        return ()
    seeds: list[int] = []
    for part in text.strip().rstrip(",").split(","):
        if not (match := re.fullmatch(r"\s*([0-9]{1,20})\s*(?:[-–]\s*([0-9]{1,20})\s*)?", part)):
            raise ValueError(f"{part.strip()!r} is not a seed or a range such as 0-4")
        first, last = int(match[1]), int(match[2] or match[1])
        if last < first:
            raise ValueError(f"the range {first}-{last} runs backwards")
        if last > _MAX_SEED:
            raise ValueError(f"a seed is at most {_MAX_SEED}")
        if len(seeds) + last - first >= MAX_SEEDS:
            raise ValueError(f"at most {MAX_SEEDS:,} seeds are allowed")
        seeds += range(first, last + 1)
    return tuple(dict.fromkeys(seeds))


def format_seeds(seeds: Sequence[int]) -> str:
    runs = itertools.groupby(enumerate(seeds), key=lambda pair: pair[1] - pair[0])
    spans = ([seed for _, seed in run] for _, run in runs)
    return ",".join(f"{s[0]}-{s[-1]}" if len(s) > 1 else str(s[0]) for s in spans) or "none"
