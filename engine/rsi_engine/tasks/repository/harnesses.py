"""Says what the start's run showed of a benchmark harness, and checks the flags against that."""

import re
from collections.abc import Sequence

from rsi_engine.config.task import TaskSpec
from rsi_engine.util.errors import UsageError
from rsi_engine.util.words import some
from rsi_sandbox.outcomes import Observation

_BUILDS = re.compile(r"(^|[;&|] *)(make|cargo|cmake|ninja|mvn|gradle|gcc|g\+\+|cc|rustc|go) ")


def harness_notes(task: TaskSpec, start: Sequence[Observation]) -> list[str]:
    """Says which harness gives the score, and how, if one does."""
    if not (start and start[0].harness):
        return []
    names = start[0].benchmarks
    opening = f"The score is read from {start[0].harness}:"
    if len(names) == 1:
        return [f"{opening} the seconds that its benchmark `{names[0]}` takes."]
    if task.metric:
        others = some([name for name in names if name != task.metric])
        return [f"{opening} the seconds that `{task.metric}` takes. {others} must not get slower."]
    return [
        f"{opening} the geometric mean of the seconds that {some(names)} take. "
        "None of them may get slower, and --metric picks one."
    ]


def build_warnings(task: TaskSpec, start: Sequence[Observation]) -> list[str]:
    """Warns if the score is the wall time of a command that seems to build something."""
    repository = task.repository
    if not (repository and start) or start[0].harness or task.metric or repository.setup:
        return []
    if not _BUILDS.search(repository.command):
        return []
    return ["Any build that --command does is timed with it. Build with --setup."]


def check_flags(task: TaskSpec, start: Observation, concurrency: int | None) -> None:
    """Raises `UsageError` for flags that are wrong for a benchmark, or for a printed metric."""
    assert task.repository
    if task.repository.lacks_direction and not start.harness:
        raise UsageError(
            f"--metric {task.metric} needs --direction minimise or --direction maximise."
        )
    if start.harness and task.maximise:
        raise UsageError(f"{task.metric} is a time from {start.harness}, so leave out --direction.")
    if start.harness and concurrency not in (None, 1):
        raise UsageError(
            f"{start.harness}'s timings run one at a time, so leave out --concurrency."
        )
