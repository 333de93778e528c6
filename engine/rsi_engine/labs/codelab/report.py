"""CodeLab's results: as events, as trajectories for the family tree, and as files."""

import itertools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from rsi_engine.config.study import CodeLabSettings
from rsi_engine.core import events
from rsi_engine.core.events import Event
from rsi_engine.labs.codelab.programs import EDITS, libraries
from rsi_engine.labs.codelab.world import EditWorld
from rsi_engine.labs.common import save_report
from rsi_engine.programs import parsing
from rsi_engine.rl.envs import Array
from rsi_engine.rl.reporting import beats, concluded, limit
from rsi_engine.rl.session import StageResult
from rsi_engine.util import stats
from rsi_engine.util.tables import write_csv

_PUBLISHED = {
    "random": 10.22,
    "online": 12.38,
    "target": 12.26,
    "double": 12.21,
    "dueling": 12.02,
    "oracle": 12.66,
}
_WORKLOADS_DRAWN = 4
_SHARE_OF_ORACLE = 0.95


class Results(NamedTuple):
    settings: CodeLabSettings
    seeds: Sequence[int]
    learners: list[str]
    training: EditWorld
    heldout: EditWorld
    measured: Array
    """The held-out times: the programs', then the libraries'."""
    played: dict[str, tuple[Array, Array]]
    """For each arm, what `EditWorld.play` gave on the held-out workloads."""


def conclude(results: Results, folder: Path) -> StageResult:
    gains = {arm: each.mean(1) for arm, (each, _) in results.played.items()}
    best = max(results.learners, key=lambda arm: gains[arm].mean())
    missing = []
    for name, seconds in zip(libraries("nearest"), _library_times(results), strict=True):
        if np.isfinite(seconds).all():
            gains[name] = np.log(results.measured[:, 0] / seconds).mean(keepdims=True)
        else:
            missing.append(name)
    is_comparable = results.settings.suite == "published"
    news: list[Event] = [
        *(
            _speed_up(arm, each, _PUBLISHED.get(arm) if is_comparable else None)
            for arm, each in gains.items()
        ),
        *_claims(results, gains, best),
        *_limits(results, missing),
    ]
    _write_tables(results, folder)
    save_report(folder, results.settings, results.seeds, news)
    return StageResult([*_trajectories(results, [best, "random", "fixed", "oracle"]), *news], None)


def _library_times(results: Results) -> Array:
    return results.measured[:, len(results.heldout.programs) :].T


def _speed_up(arm: str, gains: Array, published: float | None) -> events.Concluded:
    """The geometric mean."""
    logs = concluded(arm, "speed-up", gains, published)
    low, high = (None if end is None else math.exp(end) for end in (logs.low, logs.high))
    values = concluded(arm, "", np.exp(gains)).values
    return msgspec.structs.replace(
        logs, mean=math.exp(logs.mean), low=low, high=high, values=values
    )


def _claims(results: Results, gains: dict[str, Array], best: str) -> Iterator[events.Claimed]:
    for name, world in (("training", results.training), ("held-out", results.heldout)):
        exact, checks = int(np.isfinite(world.seconds).sum()), world.seconds.size
        # The harder suite holds data on which float32 is meant to go wrong.
        if results.settings.suite == "published" or exact == checks:
            text, held = f"Every program is exact on the {name} workloads", exact == checks
        else:
            text, held = f"Some programs are wrong on the {name} workloads, and are refused", True
        yield events.Claimed(text=text, held=held, evidence=f"{exact} of {checks} checks pass")
    for rival in ("random", "fixed"):
        leads = {f"{arm} beats {rival}": gains[arm] - gains[rival] for arm in results.learners}
        yield from beats(leads, lambda lead: f"{math.exp(lead):.3f}×")
    share = math.exp(gains[best].mean() - gains["oracle"].mean())
    yield events.Claimed(
        text=f"The best DQN reaches {_SHARE_OF_ORACLE:.0%} of the oracle",
        held=share >= _SHARE_OF_ORACLE,
        evidence=f"{best}: {share:.1%}",
    )
    if results.settings.factorial:
        yield from beats(dict(_effects(results.learners, gains)), lambda e: f"{math.exp(e):.3f}×")


def _effects(arms: list[str], gains: dict[str, Array]) -> Iterator[tuple[str, Array]]:
    """Each part's effect, averaged over the settings of the others."""

    def mean(part: str, *, has_it: bool = True) -> Array:
        return np.asarray(np.mean([gains[arm] for arm in arms if (part in arm) == has_it], 0))

    for part in ("hard", "soft"):
        yield f"A {part} target helps", mean(part) - mean("none")
    for part in ("double", "dueling"):
        yield f"{part.title()} helps", mean(part) - mean(part, has_it=False)


def _limits(results: Results, missing: list[str]) -> Iterator[Event]:
    heldout, count = results.heldout, len(results.seeds)
    yield limit(
        f"Arms choose {heldout.edits} edits among {len(heldout.programs)} programs "
        f"that were written beforehand, on {heldout.cases} held-out workloads, with {count} seeds. "
        "Tests are Wilcoxon's, paired by seed, with Holm's correction for each rival."
    )
    yield limit(
        "Seeds vary the learner only. The times are this machine's, taken once, so an interval "
        "says nothing of other machines or workloads. A program counts as exact if it is exact "
        "on that workload's own data."
    )
    yield limit(
        "Speed-ups are over a start that is slow on purpose: libraries show what one call gives. "
        "Only a lead over fixed, the best sequence in training, shows that it pays to learn."
    )
    if stats.fewest_p(count) * len(results.learners) >= stats.SIGNIFICANT:
        yield limit(f"With {count} seeds, no test can pass.")
    if missing:
        yield limit(f"Left out, as missing or not exact in the sandbox: {', '.join(missing)}.")


def _trajectories(results: Results, arms: list[str]) -> Iterator[Event]:
    """The first seed's edits, as candidates whose score is their speed-up."""
    world, ids = results.heldout, (f"c{number}" for number in itertools.count())

    spread = np.linspace(0, world.cases - 1, min(world.cases, _WORKLOADS_DRAWN)).round().astype(int)
    for case, arm in itertools.product(spread.tolist(), arms):
        workload, seconds = world.workloads[case], world.seconds[case]
        group, current, parents = f"{arm} on {workload.name}", 0, tuple[str, ...]()
        for edit in [None, *results.played[arm][1][0, case].tolist()]:
            tried = current if edit is None else int(world.moves[current, edit])
            id, program, gain = next(ids), world.programs[tried], float(seconds[0] / seconds[tried])
            operator = "start" if edit is None else list(EDITS)[edit]
            code = program.source(workload.job)
            yield events.Asked(candidate=id, operator=operator, parents=parents, group=group)
            yield events.Written(candidate=id, code=code, name=program.name)
            if not gain:
                yield events.Failed(candidate=id, error="its answer is wrong")
            elif edit is None or seconds[tried] < seconds[current]:
                digest = parsing.digest(code)
                yield events.Scored(candidate=id, score=gain, scores=(gain,), fingerprint=digest)
                current, parents = tried, (id,)
            else:
                yield events.Skipped(candidate=id, reason=f"no faster: {gain:.3g}× the start")


def _write_tables(results: Results, folder: Path) -> None:
    names = [*(program.name for program in results.heldout.programs), *libraries("nearest")]
    for file, world, table in (
        ("calibration.csv", results.training, results.training.seconds),
        ("heldout_measurements.csv", results.heldout, results.measured),
    ):
        rows = (
            (*workload, name, time < math.inf, time if time < math.inf else None)
            for workload, times in zip(world.workloads, table.tolist(), strict=True)
            for name, time in zip(names, times, strict=False)
        )
        write_csv(folder / file, (*world.workloads[0]._fields, "program", "exact", "seconds"), rows)
    write_csv(
        folder / "heldout_results.csv",
        ("arm", "seed", "workload", "speed_up", "edits"),
        (
            (
                arm,
                None if arm in ("fixed", "oracle") else results.seeds[player],
                results.heldout.workloads[case].name,
                math.exp(gain),
                "; ".join(list(EDITS)[edit] for edit in edits[player, case]),
            )
            for arm, (gains, edits) in results.played.items()
            for (player, case), gain in np.ndenumerate(gains)
        ),
    )
