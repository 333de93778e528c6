"""Reads pyperf, by setting its `--append` option from inside Python."""

import re
import statistics
from typing import Any

from rsi_sandbox.worker.harnesses.base import Harness, Report, Results, any_of

_SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "sec": 1.0}
_RESULT = re.compile(r"^(?:(.+): )?Mean \+- std dev: ([\d.]+) (ns|us|ms|sec) ", re.MULTILINE)
# No variable sets pyperf's options. This runs under the user's own Python, which may be old.
_STARTUP = """\
import os, sys, time

FOLDER = os.path.dirname(__file__)


class Finder:
    def find_spec(self, name, path=None, target=None):
        if name != "pyperf":
            return None
        from importlib.machinery import PathFinder

        spec = PathFinder.find_spec(name, path)
        if spec is not None and spec.loader is not None:
            run = spec.loader.exec_module

            def exec_module(module):
                run(module)
                if hasattr(module.Runner, "_set_args"):
                    append_results(module.Runner)

            spec.loader.exec_module = exec_module
        return spec


def append_results(runner):
    set_args = runner._set_args  # Both a script's flags and those of `-m pyperf` come here.
    path = os.path.join(FOLDER, "pyperf-%.6f.json" % time.time())

    def set_and_append(self, args):
        set_args(self, args)
        if not (args.worker or args.append or args.compare_to):
            args.append = path

    runner._set_args = set_and_append


sys.meta_path.insert(0, Finder())
sys.path[:] = [entry for entry in sys.path if entry != FOLDER]
ours = sys.modules.pop("sitecustomize")
try:
    import sitecustomize
except Exception:
    pass
sys.modules["sitecustomize"] = ours
"""


class Pyperf(Harness):
    name = "pyperf"
    sign = re.compile(r"Mean \+- std dev: \d")
    command_sign = re.compile(r"\bpyperf (?:timeit|command)\b")
    own_text = any_of(
        r"^.*Mean \+- std dev: .*",
        r"^(?:[^\n:]+: )?[\d.]+ (?:ns|us|ms|sec)$",
        r"^[.+]+$",
        r"^WARNING: the benchmark result may be unstable\n(?:.*\n)*?Use --quiet option.*",
        r"^(?:Run \d+: |(?:Calibration|Warmup|Value|Calibrate|Recalibrate)\b[^\n:]*: \d).*",
        r"^Benchmark was run more times than necessary.*\n(?:Consider passing .*)?",
    )
    own_file = any_of(r'^\{\s*"benchmarks": ?\[\s*\{\s*"(?:metadata|runs)"')
    advice = "Have it measure time, and add --output FILE"
    python_startup = _STARTUP

    def read(self, results: Results) -> list[Report]:
        reports: list[Report] = []
        for document in results.documents():
            if "version" in document and "metadata" in document and "benchmarks" in document:
                report = _report(document)
                if report not in reports:  # The user's own --output has the same.
                    reports.append(report)
        printed = _RESULT.findall(results.output)
        if len(printed) <= sum(map(len, reports)):
            return reports
        # A script has set PYTHONPATH anew, so there are only the three digits that are printed.
        return [{name or "timeit": [float(mean) * _SECONDS[unit]]} for name, mean, unit in printed]


def _report(document: dict[str, Any]) -> Report:
    report = {}
    for benchmark in document["benchmarks"]:
        metadata = document["metadata"] | benchmark.get("metadata", {})
        values = [value for run in benchmark["runs"] for value in run.get("values", ())]
        if metadata.get("unit", "second") == "second":
            report[str(metadata["name"])] = [statistics.fmean(values)]
    return report
