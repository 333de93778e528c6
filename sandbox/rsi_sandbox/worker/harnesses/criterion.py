"""Reads Rust's criterion from the estimates that it saves, and `#[bench]` from its text."""

import json
import re
import shlex

from rsi_sandbox.worker.harnesses.base import Harness, Report, Results, any_of

_TIME = r"[\d.]+ (?:[pnuµm]?s)"
_BENCH_LINE = re.compile(r"(?m)^test (\S+) +\.\.\. bench: +(\d[\d,]*(?:\.\d+)?) ns/iter ")
_ESTIMATES = "/new/estimates.json"


class Criterion(Harness):
    name = "criterion"
    sign = any_of(rf"time: +\[{_TIME} {_TIME} {_TIME}\]", r"\bbench: +[\d,.]+ ns/iter \(\+/- ")
    command_sign = re.compile(r"\bcargo (?:\+\S+ )?bench\b")
    own_text = any_of(
        r"^Benchmarking (.+?)(?:: (?:Warming up|Collecting|Analyzing).*)?$",
        r"^(?:\S.{23,}\n(?= {24}time:))?.*\b(?:time|thrpt|change): +\[.*",
        r"^ +(?:change:|Performance has \w+\.|No change in performance.*|Change within noise.*)$",
        r"^Found \d+ outliers among .*\n(?:  \d+ \(.*\n)*",
        r"^(?:slope|mean|median) +\[.*",
        r"^(?:Warning: Unable to complete \d+ samples|Gnuplot not found).*",
        r"^(?:test .* \.\.\. .*|bench: .*|test result: .*|running \d+ tests?)$",
        # These are cargo's, and a compiler's warnings change with the code.
        r"^ +(?:Compiling|Finished|Running|Blocking|Locking|Updating|Adding) .*",
        r"^warning: .*\n(?:(?: *\d* +[|=-]| *-->|\.\.\.|note: |help: ).*\n)*",
    )
    advice = "Leave out CRITERION_HOME and --discard-baseline"

    def wrap(self, command: str, folder: str) -> str:
        return f"export CRITERION_HOME={shlex.quote(folder)}/criterion\n{command}"

    def read(self, results: Results) -> list[Report]:
        report = {}
        for path, text in results.asked_for.items():
            if path.endswith(_ESTIMATES):
                about = results.asked_for[f"{path.removesuffix(_ESTIMATES)}/new/benchmark.json"]
                estimates = json.loads(text)
                printed = estimates.get("slope") or estimates["mean"]
                report[str(json.loads(about)["full_id"])] = [printed["point_estimate"] * 1e-9]
        printed = _BENCH_LINE.findall(results.output)
        report = report or {name: [float(ns.replace(",", "")) * 1e-9] for name, ns in printed}
        return [report] if report else []
