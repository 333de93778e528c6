"""Reads Google Benchmark, whose flags can also be given as variables."""

import re
import shlex
from typing import Any

from rsi_sandbox.worker.harnesses.base import Harness, Report, Results, any_of

_SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0}
_HEADING = r"^Benchmark +Time +CPU +Iterations\b.*"
_CSV_HEADING = r"^name,iterations,real_time,cpu_time"
_JSON_START = r'^\{\s*"context": \{\s*"date"'
# Each program would overwrite a plain file, so all of them write to a pipe that `cat` empties.
_WRAPPER = """\
mkfifo {pipe}; exec 9<>{pipe} 8<{pipe}
cat <&8 9>&- >{file} &
export BENCHMARK_OUT={pipe}
({command}
) 8<&- 9>&-
rsi_status=$?; exec 9>&-; wait; exit $rsi_status"""


class GoogleBenchmark(Harness):
    name = "Google Benchmark"
    sign = any_of(_HEADING, _CSV_HEADING, _JSON_START, r"^Run on \(\d+ X [\d.]+ MHz CPU")
    command_sign = re.compile(r"--benchmark_[a-z]")
    own_text = any_of(
        _HEADING,
        r"^-{20,}$",
        r"^\S.*? [\d.e+-]+ (?:ns|us|ms|s|%) +[\d.e+-]+ (?:ns|us|ms|s|%)(?: .*)?$",
        r"^\S.*_BigO .*",
        r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d\S*\nRunning .*",
        r"^(?:Run on \(|CPU Caches:|  L\d \w+ \d+ ?K|Load Average: |\*\*\*WARNING\*\*\* ).*",
    )
    own_file = any_of(_CSV_HEADING, _JSON_START)
    advice = "Leave out --benchmark_out and --benchmark_out_format, or have them write JSON"

    def wrap(self, command: str, folder: str) -> str:
        pipe = shlex.quote(f"{folder}/google-benchmark")
        file = shlex.quote(f"{folder}/google-benchmark.json")
        return _WRAPPER.format(pipe=pipe, file=file, command=f"\n{command}")

    def read(self, results: Results) -> list[Report]:
        documents = (each for each in results.documents() if "context" in each)
        return [_report(each["benchmarks"]) for each in documents if "benchmarks" in each]


def _report(rows: list[dict[str, Any]]) -> Report:
    """Takes each repetition's real time, or their mean if only aggregates are reported."""
    repetitions: Report = {}
    means: Report = {}
    for row in rows:
        if row.get("error_occurred") or row.get("skipped"):
            continue
        name = str(row.get("run_name", row["name"]))
        if row.get("run_type") != "aggregate":
            repetitions.setdefault(name, []).append(_seconds(row))
        elif row["aggregate_name"] == "mean":
            means[name] = [_seconds(row)]
    return means | repetitions


def _seconds(row: dict[str, Any]) -> float:
    return float(row["real_time"]) * _SECONDS[row["time_unit"]]
