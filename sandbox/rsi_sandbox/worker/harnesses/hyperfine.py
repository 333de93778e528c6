"""Reads hyperfine, through a stand-in on the PATH that adds `--export-json`."""

import re

from rsi_sandbox.worker.harnesses.base import Harness, Report, Results, any_of

# It refuses a second --export-json. The user's own file is then read.
_STAND_IN = """\
#!/bin/sh
folder=${0%/*}
PATH=$(printf %s "$PATH" | tr : '\\n' | grep -vxF "$folder" | paste -sd : -)
for word; do
  case $word in --export-json|--export-json=*) exec hyperfine "$@";; esac
done
number=$(ls "$folder" | wc -l)
exec hyperfine --export-json "$folder/hyperfine-$((1000 + number)).json" "$@"
"""


class Hyperfine(Harness):
    name = "hyperfine"
    sign = re.compile(r"^  Time \((?:mean ± σ|abs ≡)\):", re.MULTILINE)
    command_sign = re.compile(r"\bhyperfine ")
    own_text = any_of(
        r"^Benchmark #?\d+: .*",
        r"^  (?:Time \((?:mean ± σ|abs ≡)\)|Range \(min … max\)|Warning):.*",
        r"^(?:Summary|Relative speed comparison)\n(?:  .*\n?)*",
        r"^Note: The benchmark comparison could not be computed.*",
    )
    own_file = any_of(
        r'^\{\s*"results": \[\s*\{\s*"command"',
        r"^command,mean,stddev",
        r"^\| Command\s+\|\s+Mean \[",
    )
    advice = "Run it by its name on the PATH, or add --export-json FILE"
    programs = (("hyperfine", _STAND_IN),)
    names_may_vary = True  # A name is a command, which may hold a seed or a temporary path.

    def read(self, results: Results) -> list[Report]:
        reports: list[Report] = []
        for document in results.documents():
            entries = document.get("results")
            if isinstance(entries, list) and all(map(_is_entry, entries)):
                reports += ({str(each["command"]): [float(each["mean"])]} for each in entries)
        return reports


def _is_entry(entry: object) -> bool:
    return isinstance(entry, dict) and entry.keys() >= {"command", "mean", "times"}
