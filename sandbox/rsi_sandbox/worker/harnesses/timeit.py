"""Reads `python -m timeit`, whose only result is a line of text."""

import re

from rsi_sandbox.worker.harnesses.base import Harness, Report, Results, any_of

_RESULT = r"\d+ loops?, best of \d+: ([\d.e+-]+) ([num]?sec) per loop"
_SECONDS = {"nsec": 1e-9, "usec": 1e-6, "msec": 1e-3, "sec": 1.0}


class Timeit(Harness):
    name = "timeit"
    sign = re.compile(rf"(?<!\d){_RESULT}")
    command_sign = re.compile(r"-m ?timeit\b")
    own_text = any_of(
        sign.pattern,
        r"^\d+ loops? -> \S+ secs$",
        r"^raw times: .*",
        r"^.*UserWarning: The test results are likely unreliable.*",
    )
    advice = "Let it print its result"

    def read(self, results: Results) -> list[Report]:
        found = self.sign.findall(results.output)
        return [{"timeit": [float(number) * _SECONDS[unit]]} for number, unit in found]
