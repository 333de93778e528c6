"""Reports CodeLab's results: speed-ups, claims, edits for the family tree, and CSV files."""

import itertools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from rsi_engine.config.labs import CodeLabSettings
from rsi_engine.files import parsing
from rsi_engine.runs import events
from rsi_engine.training.algorithms.stage import StageResult
from rsi_engine.training.environments.vector_envs import Array
from rsi_engine.training.labs.codelab.env import EditEnv, Episodes
from rsi_engine.training.labs.codelab.programs import EDITS, library_sources
from rsi_engine.training.labs.codelab.suites import Workload
from rsi_engine.training.studies.reporting import (
    claims_positive,
    limitation,
    listed,
    result,
    save_report,
)
from rsi_engine.util import stats
from rsi_engine.util.tables import write_csv

_PUBLISHED_DQNS = {"online": 12.38, "target": 12.26, "double": 12.21, "dueling": 12.02}
_PUBLISHED = {"random": 10.22, **_PUBLISHED_DQNS, "oracle": 12.66}
_LIBRARIES = list(library_sources("nearest"))
_EDIT_NAMES = list(EDITS)
_WORKLOADS_IN_TREE = 4
_SHARE_OF_ORACLE = 0.95


class Results(NamedTuple):
    """Holds everything that a CodeLab run measured."""

    settings: CodeLabSettings
    seeds: Sequence[int]
    dqn_arms: list[str]
    training: EditEnv
    heldout: EditEnv
    heldout_seconds: Array  # It has a column for each program, and then for each library.
    played: dict[str, Episodes]  # What each arm did on the held-out workloads.


def conclude(results: Results, folder: Path) -> StageResult:
    """Writes the result files, and returns the events. A gain is a seed's mean log speed-up."""
    gains = {arm: episodes.log_speedups.mean(1) for arm, episodes in results.played.items()}
    best = max(results.dqn_arms, key=lambda arm: gains[arm].mean())
    gains |= _library_gains(results.heldout_seconds)
    published = _PUBLISHED if results.settings.suite == "published" else {}
    summary: list[events.Event] = [_speedup(arm, gains[arm], published.get(arm)) for arm in gains]
    summary += _claims(results, gains, best)
    summary += _limitations(results, [name for name in _LIBRARIES if name not in gains])
    _write_tables(results, folder)
    save_report(folder, results.settings, results.seeds, summary)
    return StageResult(None, [*_candidates(results, [best, "random", "fixed", "oracle"]), *summary])


def _library_gains(times: Array) -> dict[str, Array]:
    """Returns the mean log speed-up of each library that is exact on every workload."""
    gains = {}
    for name, seconds in zip(_LIBRARIES, times.T[-len(_LIBRARIES) :], strict=True):
        if np.isfinite(seconds).all():
            gains[name] = np.log(times[:, 0] / seconds).mean(keepdims=True)
    return gains


def _speedup(arm: str, gains: Array, published: float | None) -> events.Concluded:
    """Summarises an arm by the geometric mean of its speed-ups."""
    logs = result(arm, "speed-up", gains, published)
    speedup = replace(logs, mean=math.exp(logs.mean), values=listed(np.exp(gains)))
    if logs.low is None or logs.high is None:
        return speedup
    return replace(speedup, low=math.exp(logs.low), high=math.exp(logs.high))


def _claims(results: Results, gains: dict[str, Array], best: str) -> Iterator[events.Claimed]:
    yield _exactness_claim(results.training, "training", results.settings.suite)
    yield _exactness_claim(results.heldout, "held-out", results.settings.suite)
    for other in ("random", "fixed"):
        leads = {f"{arm} beats {other}": gains[arm] - gains[other] for arm in results.dqn_arms}
        yield from claims_positive(leads, _as_ratio)
    share = math.exp(gains[best].mean() - gains["oracle"].mean())
    text = f"The best DQN reaches {_SHARE_OF_ORACLE:.0%} of the oracle"
    yield events.Claimed(text=text, held=share >= _SHARE_OF_ORACLE, evidence=f"{best}: {share:.1%}")
    if results.settings.factorial:
        yield from claims_positive(dict(main_effects(results.dqn_arms, gains)), _as_ratio)


def _exactness_claim(env: EditEnv, name: str, suite: str) -> events.Claimed:
    exact = int(np.isfinite(env.seconds).sum())
    checks = env.seconds.size
    # The harder suite holds data on which float32 is meant to go wrong.
    if suite == "published" or exact == checks:
        text = f"Every program is exact on the {name} workloads"
        held = exact == checks
    else:
        text = f"Some programs are wrong on the {name} workloads, and are refused"
        held = _refuses_wrong_programs(env)
    return events.Claimed(text=text, held=held, evidence=f"{exact} of {checks} checks pass")


def _as_ratio(gain: float) -> str:
    return f"{math.exp(gain):.3f}×"


def _refuses_wrong_programs(env: EditEnv) -> bool:
    """Tries every edit on every exact program, and checks that the program kept is exact too."""
    workloads, programs = np.nonzero(np.isfinite(env.seconds))
    kept, _ = env.step(workloads, programs, np.arange(env.num_actions)[:, None])
    return bool(np.isfinite(env.seconds[workloads, kept]).all())


def main_effects(arms: list[str], gains: dict[str, Array]) -> Iterator[tuple[str, Array]]:
    """Yields a claim for each part of DQN, with its effect averaged over the other parts."""

    def mean(part: str, *, has_it: bool = True) -> Array:
        return np.asarray(np.mean([gains[arm] for arm in arms if (part in arm) == has_it], 0))

    for part in ("hard", "soft"):
        yield f"A {part} target helps", mean(part) - mean("none")
    for part in ("double", "dueling"):
        yield f"{part.title()} helps", mean(part) - mean(part, has_it=False)


def _limitations(results: Results, missing: list[str]) -> Iterator[events.Event]:
    heldout = results.heldout
    count = len(results.seeds)
    yield limitation(
        f"Arms choose {heldout.episode_length} edits among {len(heldout.programs)} programs that "
        f"were written beforehand, on {heldout.num_workloads} held-out workloads, with {count} "
        "seeds. Tests are Wilcoxon's, paired by seed, with Holm's correction for each rival."
    )
    yield limitation(
        "Seeds vary the learner only. The times are this machine's, taken once, so an interval "
        "says nothing of other machines or workloads. A program counts as exact if it is exact "
        "on that workload's own data."
    )
    yield limitation(
        "Speed-ups are over a start that is slow on purpose: libraries show what one call gives. "
        "Only a lead over fixed, the best sequence in training, shows that it pays to learn."
    )
    if stats.fewest_p(count) * len(results.dqn_arms) >= stats.SIGNIFICANT:
        yield limitation(f"With {count} seeds, no test can pass.")
    if missing:
        yield limitation(f"Left out, as missing or not exact in the sandbox: {', '.join(missing)}.")


def _candidates(results: Results, arms: list[str]) -> Iterator[events.Event]:
    """Reports the first seed's edits as candidates, each scored by its speed-up."""
    env = results.heldout
    ids = (f"c{number}" for number in itertools.count())
    shown = np.linspace(0, env.num_workloads - 1, min(env.num_workloads, _WORKLOADS_IN_TREE))
    for index in shown.round().astype(int).tolist():
        for arm in arms:
            edits = results.played[arm].edits[0, index].tolist()
            yield from _episode_candidates(env, index, arm, edits, ids)


def _episode_candidates(
    env: EditEnv, index: int, arm: str, edits: list[int], ids: Iterator[str]
) -> Iterator[events.Event]:
    """Reports the start, and each edit of one episode on the workload with this index."""
    workload = env.workloads[index]
    seconds = env.seconds[index]
    group = f"{arm} on {workload.name}"
    current = 0
    parents: tuple[str, ...] = ()
    for edit in [None, *edits]:
        if edit is None:
            operator = "start"
            tried = current
        else:
            operator = _EDIT_NAMES[edit]
            tried = int(env.next_program[current, edit])
        id = next(ids)
        program = env.programs[tried]
        code = program.source(workload.job)
        speedup = float(seconds[0] / seconds[tried])
        yield events.Asked(candidate=id, operator=operator, parents=parents, group=group)
        yield events.Written(candidate=id, code=code, name=program.name)
        if math.isinf(seconds[tried]):
            yield events.Failed(candidate=id, error="its answer is wrong")
        elif edit is None or seconds[tried] < seconds[current]:
            digest = parsing.digest(code)
            yield events.Scored(candidate=id, score=speedup, scores=(speedup,), fingerprint=digest)
            current = tried
            parents = (id,)
        else:
            yield events.Skipped(candidate=id, reason=f"no faster: {speedup:.3g}× the start")


def _write_tables(results: Results, folder: Path) -> None:
    _write_times(folder / "calibration.csv", results.training, results.training.seconds)
    _write_times(folder / "heldout_measurements.csv", results.heldout, results.heldout_seconds)
    header = ("arm", "seed", "workload", "speed_up", "edits")
    write_csv(folder / "heldout_results.csv", header, _episode_rows(results))


def _write_times(path: Path, env: EditEnv, table: Array) -> None:
    """Writes a row for each workload and program. The table may lack the libraries' columns."""
    names = [*(program.name for program in env.programs), *_LIBRARIES]
    rows = []
    for workload, times in zip(env.workloads, table.tolist(), strict=True):
        for name, seconds in zip(names, times, strict=False):
            is_exact = math.isfinite(seconds)
            rows.append((*workload, name, is_exact, seconds if is_exact else None))
    write_csv(path, (*Workload._fields, "program", "exact", "seconds"), rows)


def _episode_rows(results: Results) -> Iterator[tuple[object, ...]]:
    for arm, (gains, edits) in results.played.items():
        for (player, index), gain in np.ndenumerate(gains):
            seed = None if arm in ("fixed", "oracle") else results.seeds[player]
            sequence = "; ".join(_EDIT_NAMES[edit] for edit in edits[player, index])
            yield arm, seed, results.heldout.workloads[index].name, math.exp(gain), sequence
