"""Defines the criterion that a repository's command prints and writes what the start's does."""

from rsi_engine.judging.criteria.base import Inspection
from rsi_engine.judging.criteria.same_results import SameResults
from rsi_engine.judging.sides import Side
from rsi_engine.runs import events
from rsi_engine.runs.findings import Finding
from rsi_engine.tasks.repository.task import RepositoryTask
from rsi_engine.util.words import counted, some
from rsi_sandbox.jobs import OutputsJob
from rsi_sandbox.outcomes import Observation
from rsi_sandbox.worker.common.observations import MAX_FILES_OBSERVED

_MAX_SEEDS_INSPECTED = 4


class Output(SameResults):
    """Compares digests first. Where they differ, the sandbox looks at what does."""

    name = "output"

    def assess_results(self, start: Side, candidate: Side) -> Finding | Inspection:
        seeds = _seeds_to_inspect(start, candidate)
        inspections = []
        for seed in seeds:
            topic = f"output on seed {seed}"
            if topic not in candidate.inspections:
                job = outputs_job(self.task, candidate.code, seed)
                return Inspection(topic, job, "having its output compared")
            inspections.append(candidate.inspections[topic])
        if inspections:
            return self._from_inspections(inspections)
        runs = [each for each in (*candidate.searched, *candidate.tested) if each.score is not None]
        if not any(output.size for run in runs for output in run.outputs.values()):
            return self.not_checked("the command prints nothing, and writes no file")
        return self.passed(f"it is the start's in {counted(len(runs), 'run')}")

    def _from_inspections(self, inspections: list[events.Inspected]) -> Finding:
        for each in inspections:
            if each.error:
                return self.failed(f"when its output was to be compared, {each.error}")
            if each.outputs and each.outputs.difference:
                return self.failed(each.outputs.difference)
        report = inspections[0].outputs
        assert report
        if not report.compared:
            varies = "all that the command prints is a measurement, or varies in the start"
            return self.not_checked(report.not_checked or varies)
        detail = f"it is the start's in {some(report.compared)}"
        detail += f", on {counted(len(inspections), 'seed')}"
        if report.masked:
            detail += f", apart from {counted(report.masked, 'measured or varying value')}"
        return self.passed(detail)


def outputs_job(task: RepositoryTask, code: str, seed: int) -> OutputsJob:
    """Returns the job that compares a patch's output with the start's."""
    spec = task.spec
    measured = [spec.metric, *spec.requirements.guarded_metrics]
    return OutputsJob(
        files=task.changed_files(code),
        seeds=(seed,),
        tolerance=spec.requirements.tolerance,
        measured=tuple(name.rpartition(".")[2] for name in measured if name),
    )


def _seeds_to_inspect(start: Side, candidate: Side) -> list[int]:
    """Picks the seeds on which the digests do not show the two programs' results to be the same."""
    ours = (*candidate.searched, *candidate.tested)
    pairs = zip((*start.searched, *start.tested), ours, strict=False)
    suspects = [a.seed for a, b in pairs if a.score is not None and not _is_alike(a, b)]
    # A digest that leaves out measurements rests on a guess, which one close look must bear out.
    first = start.searched[0]
    if first.outputs != candidate.searched[0].outputs:
        suspects.insert(0, first.seed)
    # If the start's own digests vary, a differing one hints at nothing, and one more seed must do.
    is_steady = all(_is_alike(first, each) for each in start.repeated)
    return list(dict.fromkeys(suspects))[: _MAX_SEEDS_INSPECTED if is_steady else 2]


def _is_alike(first: Observation, second: Observation) -> bool:
    if not 0 < len(first.outputs) <= MAX_FILES_OBSERVED:  # Some of its outputs have no digest.
        return False
    digests = [
        {name: output.results or output.digest for name, output in each.outputs.items()}
        for each in (first, second)
    ]
    return digests[0] == digests[1]
