"""Reads and writes lists of seeds as people type them: `0-4`, `1,5,9`, or a mix of both."""

import re
from collections.abc import Sequence

MAX_SEEDS = 10_000
_MAX_SEED = 2**32 - 1
_SEED_OR_RANGE = re.compile(r"\s*([0-9]{1,20})\s*(?:[-–]\s*([0-9]{1,20})\s*)?")


def parse_seeds(text: str) -> tuple[int, ...]:
    """Returns the seeds that the text names, in order and once each. `none` names none."""
    if text.strip().lower() == "none":
        return ()
    seeds: list[int] = []
    for part in text.strip().rstrip(",").split(","):
        named = _parse_range(part)
        if len(seeds) + len(named) > MAX_SEEDS:
            raise ValueError(f"at most {MAX_SEEDS:,} seeds are allowed")
        seeds += named
    return tuple(dict.fromkeys(seeds))


def _parse_range(text: str) -> range:
    match = _SEED_OR_RANGE.fullmatch(text)
    if not match:
        raise ValueError(f"{text.strip()!r} is not a seed or a range such as 0-4")
    first = int(match[1])
    last = int(match[2] or match[1])
    if last < first:
        raise ValueError(f"the range {first}-{last} runs backwards")
    if last > _MAX_SEED:
        raise ValueError(f"a seed is at most {_MAX_SEED}")
    return range(first, last + 1)


def format_seeds(seeds: Sequence[int]) -> str:
    """Writes seeds as `parse_seeds` reads them, with consecutive ones as a range."""
    runs: list[list[int]] = []
    for seed in seeds:
        if runs and seed == runs[-1][-1] + 1:
            runs[-1].append(seed)
        else:
            runs.append([seed])
    parts = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    return ",".join(parts) or "none"
