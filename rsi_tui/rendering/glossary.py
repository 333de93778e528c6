"""Explains the terms on a run's screens, for the help dialog."""

from rsi_engine.runs.state.base import RunState
from rsi_engine.runs.state.study_state import StudyState, TrainingState
from rsi_engine.runs.state.tuned import has_only_trials

_SCORES = {
    "± 95%": "How far the true score may be from this one. Digits that noise hides are left off.",
    "held-out": "Measured on data that had no part in choosing anything",
    "verdict": "The winner against the start, on new runs. A search score is partly luck.",
}
_SEARCH = {
    "candidate": "One proposed program, such as c12. c0 is the start, and ★ the best.",
    "vs parent": "The gain over the program that it was made from. A ? means it may be noise.",
    "skipped": "Not scored: it was tried before, or fell behind on its first seeds",
    "refused": "It scored well, but is not right. Enter shows the counterexample.",
    "by": "The operator that made it. tune sets numbers, mutate changes a term or a branch, "
    "splice joins two programs, and edit, rewrite, remix and new ask a model.",
    "chain": "Steps of one optimiser. They may dip while it explores.",
    "● ○ ◇ ↻": "In the tree: an ancestor of the best, a side branch, a second parent, a repair",
}
_TUNING = {
    "trial": "One run of your script with other values. c0 has your own, and ★ is the best.",
    "importance": "A setting's share of the variation in the trials' scores",
}
_POLICY = {
    "return": "The sum of an episode's rewards. A score is its mean over the seeds.",
}
_TRAINING = {
    "seed": "One network, trained apart from the others. Seeds differ only by chance.",
    "best": "The return of the best policy that a seed has had so far, which is the one kept",
    "greedy": "The return of the present policy when it does not explore",
    "training": "The return while it learns, with exploration",
    "held-out": "The kept policy's return on episodes that had no part in choosing it",
    "quartiles": "Half of the seeds lie between these dots.",
}
_LAB = {
    "arm": "One of the methods that the lab compares",
    "published": "The figure in the source that the lab repeats",
    "claim": "A statement from that source, tested here on several seeds",
    "quartiles": "Half of the seeds lie between these dots.",
}
_CRITERIA = {
    "check": "It runs without a failure, and passes your tests.",
    "measurement": "The benchmark, the tests and their settings were the same for both sides.",
    "output": "It prints and writes what the start does.",
    "calls": "Its Python functions give the start's results, on recorded and fresh inputs.",
    "memory": "It stays within 1.5 times the start's memory, plus 64 MB.",
    "guard": "A limit of your own holds, or another benchmark is no slower.",
    "style": "The project's formatter and linter find nothing new.",
    "holdout": "It is no worse on a workload that the search never saw.",
    "objective": "The whole interval of the gain lies on the right of no gain.",
}
_RESULT = {
    "interval": "The range in which the true figure probably lies. ● is the measured one.",
    "not checked": "Nothing was shown either way.",
    "held-out": _SCORES["held-out"],
}


def run_terms(state: RunState) -> dict[str, str]:
    """Explains what the run screen shows for this kind of run."""
    if isinstance(state, TrainingState):
        return _POLICY | _TRAINING
    if isinstance(state, StudyState):
        return _LAB
    if has_only_trials(state):
        return _TUNING | _SCORES
    if state.task.kind == "policy":
        return _POLICY | _SEARCH | _SCORES
    return _SEARCH | _SCORES


def result_terms(state: RunState) -> dict[str, str]:
    """Explains what the result screen shows, with each criterion that the verdict rests on."""
    if isinstance(state, StudyState):
        return {"interval": _RESULT["interval"]} | run_terms(state)
    findings = state.verdict.findings if state.verdict else ()
    names = {finding.criterion.partition(":")[0] for finding in findings}
    return _RESULT | {name: meaning for name, meaning in _CRITERIA.items() if name in names}
