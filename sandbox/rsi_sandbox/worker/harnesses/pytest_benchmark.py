"""Reads pytest-benchmark, by having it save its statistics."""

import re
import shlex
from typing import Any

from rsi_sandbox.worker.harnesses.base import Harness, Report, Results, any_of

_RULE = r"^(?:-{3,}|={3,})"
_MARKS = r"[.sxX]*"


class PytestBenchmark(Harness):
    name = "pytest-benchmark"
    sign = re.compile(r"^Name \(time in \w+\) ", re.MULTILINE)
    command_sign = re.compile(r"--benchmark-(?:only|json|quiet)\b")
    own_text = any_of(
        rf"{_RULE} benchmark\b.*\n(?:.+\n)*?-+\n(?:.+\n)*?-+$",
        rf"{_RULE} (?:warnings summary|slowest .*durations) =+\n(?:(?!{_RULE}).*\n)*",
        r"^Legend:\n(?:  .*\n)*",
        rf"{_RULE}(?: .* [-=]+)?$",
        r"^(?:platform \S+ -- Python|(?:benchmark|rootdir|configfile|plugins|cachedir):) .*",
        r"^(?:testpaths:|collect(?:ing|ed)|Using --random\S*|asyncio:|hypothesis profile)[ =].*",
        r"^(?:(?:Wrote|Saved) benchmark data in|Generated (?:histogram|csv)|Comparing against)\b.*",
        r"^(?:Computing stats \.\.\.|\d+ (?:passed|skipped|deselected)\b.* in [\d.]+s).*",
        rf"^\S+\.py(?:::\S+)? (?:{_MARKS}(?= *(?:\[ *\d+%\])?$))?",
        rf"(?:^{_MARKS}|\bPASSED) *(?:\[ *\d+%\])?$",
        r"^\.+",  # The mark of one test comes before what the next one prints.
    )
    own_file = any_of(r'"machine_info":', r"^name,(?:min|max|mean|median)\b", r"pygal")
    advice = "Leave out --benchmark-storage, or add --benchmark-json FILE"

    def wrap(self, command: str, folder: str) -> str:
        # Unlike --benchmark-json, this makes a new file each time, and leaves out the raw timings.
        flags = shlex.join([f"--benchmark-storage={folder}/pytest", "--benchmark-save=result"])
        return f'export PYTEST_ADDOPTS="${{PYTEST_ADDOPTS:-}} "{shlex.quote(flags)}\n{command}'

    def read(self, results: Results) -> list[Report]:
        reports: list[Report] = []
        for document in results.documents():
            if "machine_info" in document:
                report = _report(document["benchmarks"])
                if report not in reports:  # The user's own --benchmark-json has the same.
                    reports.append(report)
        return reports


def _report(benchmarks: list[dict[str, Any]]) -> Report:
    """Names each as the table does, or by its file too if another has that name."""
    names = [each["name"] for each in benchmarks]
    report = {}
    for each in benchmarks:
        name = each["name"] if names.count(each["name"]) == 1 else each["fullname"]
        report[str(name)] = [float(each["stats"]["mean"])]
    return report
