"""Builds the JSON of `outcomes.Observation`, for workers that have only the standard library."""

import hashlib
import io
from collections.abc import Sequence
from typing import Any, NamedTuple

from rsi_sandbox.worker.common.errors import ProgramFailure, clean_text

MAX_FILES_OBSERVED = 20  # An observation has the digests of at most so many written files.
_EXCERPT_BYTES = 200

Fields = dict[str, Any]


class Watched(NamedTuple):
    """Holds what was seen from outside of one process that ran a program."""

    printed: bytes
    peak_memory_mb: float | None


def read_bounded(file: io.BufferedReader, limit: int) -> bytes:
    """Returns a file's content. Of a longer one, a digest stands for all but the first bytes."""
    content = file.read(limit)
    if not file.read(1):
        return content
    file.seek(limit)
    rest = hashlib.file_digest(file, "sha256").hexdigest()
    return b"%b\n[the rest has the digest x%b]\n" % (content, rest.encode())


def output_of(content: bytes) -> Fields:
    """Returns the fields of an `Output`. Its excerpt is the end, where results tend to be."""
    return {
        "digest": hashlib.sha256(content).hexdigest()[:20],
        "size": len(content),
        "excerpt": content[-_EXCERPT_BYTES:].decode(errors="replace"),
    }


def observations_of(
    seeds: Sequence[int],
    scores: Sequence[float],
    metrics: Sequence[dict[str, float]],
    processes: Sequence[Watched],
) -> list[Fields]:
    """Returns an observation for each seed.

    Seeds that shared a process each get its peak memory, and none gets what it printed.
    """
    if len(processes) != len(seeds):
        peak = max((each.peak_memory_mb or 0 for each in processes), default=0)
        processes = [Watched(b"", peak or None)] * len(seeds)
    observations = []
    for seed, score, own_metrics, process in zip(seeds, scores, metrics, processes, strict=False):
        fields: Fields = {"seed": seed, "score": score, "peak_memory_mb": process.peak_memory_mb}
        if own_metrics:
            fields["metrics"] = own_metrics
        if process.printed:
            fields["outputs"] = {"printed": output_of(process.printed)}
        observations.append(fields)
    return observations


def failure_of(failure: ProgramFailure, seed: int) -> list[Fields]:
    """Returns the one observation of a program that has failed."""
    fields = {
        "kind": failure.kind,
        "message": clean_text(failure.message),
        "detail": clean_text(failure.detail),
        "seed": seed,
    }
    return [{"seed": seed, "failure": fields}]
