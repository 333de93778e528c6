"""Reads `go test -bench`, whose result is the text of Go's benchmark format."""

import re

from rsi_sandbox.worker.harnesses.base import Harness, Report, Results, any_of, json_objects

_NAME = r"^Benchmark(?![a-z])\S*"
# What a benchmark prints comes between its name and its result, which may so be on another line.
_RESULT = r"(?<!\d)\d+(?:\t|\\t) *([\d.e+]+) ns/op"
_PROCESSORS = re.compile(r"-\d+$")


class Go(Harness):
    name = "go test -bench"
    sign = re.compile(_RESULT)
    command_sign = re.compile(r"\bgo test\b.* --?bench\b")
    own_text = any_of(
        rf"{_RESULT}.*",
        rf"{_NAME}(?= *\t|$)",
        r"^(?:goos|goarch|pkg|cpu): .*",
        r"^(?:PASS$|ok  \t.*|\?   \t.*|coverage: .*)",
        r"^ *(?:=== [A-Z]+ |--- (?:PASS|SKIP|BENCH): ).*",
        r"^\s+\.\.\. \[output truncated\]",
    )
    advice = "Let it print its result"

    def read(self, results: Results) -> list[Report]:
        reports: list[Report] = [{}]
        name = ""
        for line in _as_text(results.output).split("\n"):
            if line.startswith("pkg: "):
                reports.append({})
            named = re.match(rf"{_NAME}(?= *\t)", line)
            if named:
                name = named[0]
            result = self.sign.search(line)
            if result and name:
                reports[-1].setdefault(name, []).append(float(result[1]))
        return [_in_seconds(report) for report in reports if report]

    def without_own_text(self, text: str) -> str:
        return super().without_own_text(_as_text(text))


def _as_text(output: str) -> str:
    """Turns the events of `go test -json` back into the text that they were made from."""
    parts: list[str] = []
    for line in output.splitlines(keepends=True):
        if line.startswith('{"Time":'):
            parts += (str(event.get("Output", "")) for event in json_objects(line))
        else:
            parts.append(line)
    return "".join(parts)


def _in_seconds(report: Report) -> Report:
    """Also drops the number of processors from the names, unless `-cpu` made it tell them apart."""
    names = [_PROCESSORS.sub("", name) for name in report]
    endings = {name.removeprefix(short) for name, short in zip(report, names, strict=True)}
    if len(endings) > 1:
        names = list(report)
    times = ([each * 1e-9 for each in repetitions] for repetitions in report.values())
    return dict(zip(names, times, strict=True))
