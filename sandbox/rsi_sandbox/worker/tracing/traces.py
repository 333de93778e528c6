"""Runs a repository's command with `calls.tracing` in each Python, and sums up its lines."""

from dataclasses import dataclass, field

from rsi_sandbox.worker.commands.builds import Builds
from rsi_sandbox.worker.commands.workspace import Manifest
from rsi_sandbox.worker.common.observations import Fields
from rsi_sandbox.worker.comparing.replays import HASH_SEED
from rsi_sandbox.worker.comparing.sides import Side, Tools


@dataclass
class Trace:
    """Holds what one run was seen to do. `trace_protocol.CommandTrace` explains most fields."""

    has_finished: bool
    loaded: dict[str, str] = field(default_factory=dict)
    opened: dict[str, str] = field(default_factory=dict)
    functions: set[tuple[str, str]] = field(default_factory=set)
    metric: Fields = field(default_factory=dict)  # Where its last value came from.
    has_clock: bool = False
    clock_reads: int = 0


class Tracer:
    """Traces the command on one seed, for any build."""

    def __init__(self, builds: Builds, tools: Tools, job: Fields) -> None:
        self.builds = builds
        self.editable = set(job["editable"])
        self._tools = tools
        self._shared = {"seed": job["seeds"][0], "editable": job["editable"]}

    def run(self, build: Manifest, *, follows_calls: bool, paused_share: float = 0.0) -> Trace:
        """Runs the command once. Following its calls makes it several times slower."""
        builds = self.builds
        side = Side(builds, self._tools, build, self._shared)
        request = {"task": "trace", "metric": builds.commands["metric"]}
        request["follows_calls"] = follows_calls
        seconds = 2 * builds.stages.limits("command").seconds
        lines = side.run_stage("command", request, seconds, HASH_SEED, paused_share)
        trace = Trace(side.has_finished)
        for line in lines:
            _add(trace, line)
        return trace


def _add(trace: Trace, line: Fields) -> None:
    if "loaded" in line:
        trace.loaded.setdefault(str(line["loaded"]), str(line["by"]))
    elif "opened" in line:
        trace.opened.setdefault(str(line["opened"]), str(line["by"]))
    elif "called" in line:
        trace.functions.add((str(line["called"]), str(line["function"])))
    elif "clock" in line:
        trace.has_clock = True
    elif "clock_reads" in line:
        trace.clock_reads += int(line["clock_reads"])
    elif "printer" in line:
        trace.metric = {
            "printer": _place(line["printer"]),
            "scorer": _place(line["scorer"]),
            "data": [str(path) for path in line["data"]],
            "rows": line["rows"] and int(line["rows"]),
        }


def _place(pair: list[str]) -> Fields:
    return {"path": str(pair[0]), "function": str(pair[1])}
