"""Builds the tasks that come with rsi-tui, from the files in `shipped/`."""

import difflib
import functools
import math
import re
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

from rsi_engine.config.task import TaskSpec
from rsi_engine.tasks.base import FOLDER_DEFAULTS, SHIPPED, LoadedTask
from rsi_engine.tasks.policy import POLICY_DEFAULTS
from rsi_engine.util.errors import UsageError

_OWN_TASKS = {
    "blackjack": "Six-deck blackjack, with bets and card counting.",
    "bitcoin": "Trade daily, on your --data or on synthetic prices.",
    "circle-packing": "26 circles in a square; --env-arg n=32 for more. Best known: 2.635983.",
    "knn": "Exact nearest neighbours, as fast as can be. It needs a model.",
}
_USUAL_CIRCLES = 26
_MAX_CIRCLES = 1000


class Entry(NamedTuple):
    """Describes a built-in task for `rsi-tui tasks`. `extra` is the optional install it needs."""

    name: str
    summary: str
    extra: str | None


@functools.cache
def _environments() -> dict[str, dict[str, Any]]:
    """Reads the Gymnasium tasks. An entry that is `like` another inherits its fields."""
    table = tomllib.loads((SHIPPED / "environments.toml").read_text("utf-8"))
    return {name: table.get(entry.get("like"), {}) | entry for name, entry in table.items()}


def catalog() -> list[Entry]:
    """Lists the built-in tasks: Gymnasium's first, and then our own."""
    gymnasium = [
        Entry(name, entry["summary"], entry.get("extra")) for name, entry in _environments().items()
    ]
    own = [Entry(name, summary, None) for name, summary in _OWN_TASKS.items()]
    return gymnasium + own


def find(typed: str) -> str | None:
    """Returns a built-in task's name. Ours, unlike Gymnasium's, may be typed in any case."""
    if typed in _environments():
        return typed
    name = typed.lower().replace("_", "-")
    if name in _environments() or name in _OWN_TASKS:
        return name
    return None


def close_to(typed: str) -> str | None:
    """Returns the built-in task whose name the user has probably mistyped, if there is one."""
    if re.search(r"-v\d+$", typed):  # It is meant as a Gymnasium id.
        return None
    names = [entry.name for entry in catalog() if entry.name.islower()]
    close = difflib.get_close_matches(typed.lower(), names, n=1, cutoff=0.8)
    return next(iter(close), None)


def load(name: str, data: Path | None, env_args: dict[str, Any]) -> LoadedTask:
    """Builds the task that `find` named, and removes from `env_args` those that it uses."""
    if name == "circle-packing":
        return _circle_packing(env_args.pop("n", _USUAL_CIRCLES))
    if name == "knn":
        return _knn()
    if name == "bitcoin":
        return _bitcoin(data)
    if name == "blackjack":
        return _blackjack()
    return _gymnasium(name)


def _gymnasium(name: str) -> LoadedTask:
    entry = _environments()[name]
    task = TaskSpec(
        name=name,
        kind="policy",
        description=entry["description"],
        env_id=entry.get("like", name),
        env_args=entry.get("env_args", {}),
    )
    return LoadedTask(task, {}, POLICY_DEFAULTS)


def _blackjack() -> LoadedTask:
    # Stored runs hold this module's path, and bitcoin's, so neither module may move.
    env_id = "rsi_sandbox.environments.blackjack:RsiBlackjack-v0"
    program = _shipped("blackjack.py")
    task = TaskSpec(name="blackjack", kind="policy", env_id=env_id, program=program)
    return LoadedTask(task, {}, POLICY_DEFAULTS)


def _bitcoin(data: Path | None) -> LoadedTask:
    from rsi_engine.tasks import prices

    cautions: tuple[str, ...] = ()
    if data:
        series = prices.read_prices(data)
        name = f"bitcoin ({data.name})"
        label = data.name
    else:
        series = prices.synthetic()
        name = "bitcoin (synthetic)"
        label = "synthetic prices"
        cautions = ("The prices are synthetic. Give real ones with --data FILE.",)
    task = TaskSpec(
        name=name,
        kind="policy",
        env_id="rsi_sandbox.environments.bitcoin:RsiBitcoin-v0",
        env_args={"label": label},
        program=_shipped("bitcoin.py"),
        holds_out_data=True,
        notes=(f"Prices for {len(series):,} days, from {series[0][0]} to {series[-1][0]}.",),
        cautions=cautions,
    )
    table = "date,price\n" + "".join(f"{day},{price!r}\n" for day, price in series)
    defaults = POLICY_DEFAULTS | {"seeds": "0", "heldout_seeds": "1000"}
    return LoadedTask(task, {"prices.csv": table.encode()}, defaults)


def _circle_packing(count: Any) -> LoadedTask:
    if type(count) is not int or not 2 <= count <= _MAX_CIRCLES:
        raise UsageError(f"n must be a whole number from 2 to {_MAX_CIRCLES:,}, not {count!r}.")
    description = (
        f"Pack {count} circles in the unit square with the greatest sum of radii. "
        f"Define pack(), which returns {count} rows of (x, y, radius). The check is "
        "exact: any overlap, with a wall or another circle, fails, so leave a margin of 1e-12."
    )
    if count == _USUAL_CIRCLES:
        name = "circle-packing"
        description += " The best known sum is 2.635983."
    else:
        name = f"circle-packing (n={count})"
    program = _shipped("circle_packing/program.py").replace("= []", f"= [\n{_grid_rows(count)}]")
    task = TaskSpec(name=name, kind="function", description=description, program=program)
    evaluator = _shipped("circle_packing/evaluate.py").replace("COUNT = 26", f"COUNT = {count}")
    return LoadedTask(task, {"evaluate.py": evaluator.encode()}, FOLDER_DEFAULTS)


def _grid_rows(count: int) -> str:
    """Writes the rows of a Python list of equal circles, which lie on a square grid."""
    side = math.ceil(math.sqrt(count))
    lines = []
    for number in range(count):
        row, column = divmod(number, side)
        circle = [(column + 0.5) / side, (row + 0.5) / side, 0.5 / side]
        lines.append(f"    {[round(value, 3) for value in circle]},\n")
    return "".join(lines)


def _knn() -> LoadedTask:
    description = (
        "Define nearest(queries, points, k), which gets two float32 arrays of rows and gives, "
        "for each query, the indices of its k nearest points, nearest first. They must be "
        "exactly those of a Euclidean search in float64. There are up to 200 queries and about "
        "1,000 points, from a standard normal in 4 to 48 dimensions, and k is under 10. "
        "The score is the speed-up over a plain loop, on one core."
    )
    program = _shipped("knn/program.py")
    task = TaskSpec(name="knn", kind="function", description=description, program=program)
    files = {name: _shipped(f"knn/{name}").encode() for name in ("evaluate.py", "reference.py")}
    # One at a time, since candidates that share the cores would slow each other.
    return LoadedTask(task, files, {"seeds": "0", "heldout_seeds": "1000-1002", "concurrency": 1})


def _shipped(name: str) -> str:
    return (SHIPPED / name).read_text("utf-8")
