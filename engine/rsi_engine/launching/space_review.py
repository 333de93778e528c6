"""Lists a repository's settings before a run, so that the user can choose them and their values."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rsi_engine.config.space import Domain, Value
from rsi_engine.launching.planning import make_plan
from rsi_engine.tasks.registry import task_of
from rsi_engine.tasks.repository.task import RepositoryTask
from rsi_engine.tuning.choosing import MAX_SETTINGS, Chooser, too_many
from rsi_engine.tuning.naming import shortest_name
from rsi_engine.tuning.notes import left_alone
from rsi_engine.util.errors import UsageError

_MAX_OFFERS = 200


@dataclass
class Offer:
    """Is a setting that may be tuned. One with no `domain` needs the user to give its values."""

    name: str
    path: str
    start: Value
    domain: Domain | None
    is_tuned: bool


class SpaceReview:
    """Holds the space that a run would tune, and the settings that could be added to it."""

    def __init__(self, root: Path, chooser: Chooser, params: tuple[str, ...]) -> None:
        self.root = root
        self._chooser = chooser
        space = chooser.space(params)
        self.offers = [
            Offer(each.name, each.path, each.start, each.domain, is_tuned=True)
            for each in space.settings
        ]
        others = [*left_alone(space, chooser), *chooser.lacking_values()]
        others.sort(key=lambda each: not chooser.is_known(each))
        tuned = {(each.path, each.address) for each in space.settings}
        found = [*chooser.editable, *chooser.locked]
        for each in others[:_MAX_OFFERS]:
            if (each.path, each.address) not in tuned:
                domain = chooser.guess(each)
                # The user is about to confirm it, so a known one may be in a protected file.
                is_tuned = not space.settings and domain is not None and chooser.is_known(each)
                name = shortest_name(each, found)
                self.offers.append(Offer(name, each.path, each.value, domain, is_tuned))

    def checked_domain(self, offer: Offer, typed: str) -> Domain:
        """Reads the values that the user gives a setting. Raises `UsageError` if they are wrong."""
        return self._chooser.space([f"{offer.name}={typed}"]).settings[0].domain

    def params(self) -> list[str]:
        """Returns a `--param` for each chosen setting. Raises `UsageError` if they will not do."""
        params = [f"{each.name}={each.domain}" for each in self.offers if each.is_tuned]
        if not params:
            raise UsageError("Choose at least one setting to tune.")
        if len(params) > MAX_SETTINGS:
            raise too_many(len(params))
        return params


def review_space(typed: str, options: Mapping[str, Any]) -> SpaceReview:
    """Finds the settings for the options of `rsi-tui run`, even if none would be tuned unasked."""
    plan = make_plan(typed, options, with_models=False)
    task = task_of(plan.task, plan.files.__getitem__)
    if not isinstance(task, RepositoryTask):
        raise UsageError("Give the command first, since it decides which files may change.")
    has_model = bool(options.get("model") or options.get("agent"))
    chooser = task.tunables.chooser(
        may_unlock=task.tunables.may_unlock(plan.spec) and not has_model
    )
    review = SpaceReview(Path(task.repository.root), chooser, task.repository.params)
    if not review.offers:
        raise UsageError(
            "The editable files have no settings such as `lr = 0.1`. Give the metric, or name the "
            "file that has them under Edit."
        )
    return review
