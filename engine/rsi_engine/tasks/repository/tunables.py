"""Finds the settings in a repository's files, and chooses those that `tune` may set."""

import functools
from collections.abc import Callable

from rsi_engine.config.space import Setting, Space
from rsi_engine.config.spec import Spec
from rsi_engine.config.task import TaskSpec
from rsi_engine.files.repository.patched import PatchedSnapshot
from rsi_engine.files.repository.protection import NOT_SOURCE, Protection
from rsi_engine.tuning.choosing import MAX_SETTINGS, Chooser
from rsi_engine.tuning.locating import parameters_in
from rsi_engine.tuning.notes import describe_space
from rsi_engine.util.errors import UsageError

_MAX_FILES_TUNED = 200
_CONFIG_SUFFIXES = (".yaml", ".yml", ".toml", ".json", ".ini", ".cfg", ".conf", ".gin")
_MAX_CONFIG_BYTES = 50_000  # A larger file is data.


class Tunables:
    """Lists the settings of any version of one repository."""

    def __init__(
        self, task: TaskSpec, protection: Protection, file_set: Callable[[str], PatchedSnapshot]
    ) -> None:
        assert task.repository
        self._task = task
        self._repository = task.repository
        self._protection = protection
        self._file_set = file_set

    def chooser(self, patch: str = "", *, may_unlock: bool = False) -> Chooser:
        """Finds the parameters of the editable files, and of any that `--param` may unlock."""
        files = self._file_set(patch)
        return Chooser(
            editable=parameters_in(files, self._editable),
            locked=parameters_in(files, self._unlockable()) if may_unlock else (),
            has_metric=bool(self._task.metric),
            command=self._repository.command,
        )

    def may_unlock(self, spec: Spec) -> bool:
        """Says whether a setting's name is enough to make its file editable.

        With a model, that would open the rest of the file too, and with no metric, the workload.
        """
        return only_tunes(spec) and bool(self._task.metric) and not self._repository.edit

    def settings(self, patch: str) -> tuple[Setting, ...]:
        """Returns the run's settings, and any known ones that a patch has added to the files."""
        space = self._task.space
        if space.is_declared or (space.settings and not patch):
            return space.settings
        try:
            found = self.chooser(patch).space(self._repository.params)
        except UsageError:  # The patch has renamed what `--param` names.
            found = Space()
        names = {each.name for each in space.settings}
        places = {(each.path, each.address) for each in space.settings}
        added = [
            each
            for each in found.settings
            if each.name not in names and (each.path, each.address) not in places
        ]
        return (*space.settings, *added)[:MAX_SETTINGS]

    def notes(self, spec: Spec) -> list[str]:
        """Says what is tuned. Raises `UsageError` if the run only tunes, and has nothing to."""
        params = self._repository.params
        if not (params or only_tunes(spec)):
            return []
        chooser = self.chooser(may_unlock=self.may_unlock(spec))
        # A file may have been protected since the space was stored, which is an error for a name.
        return describe_space(chooser.space(params) if params else self._space(chooser), chooser)

    def _space(self, chooser: Chooser) -> Space:
        return self._task.space if self._task.space.settings else chooser.space(())

    @functools.cached_property
    def _editable(self) -> list[str]:
        """Puts first the files that `--param` or a command names, in case there are too many."""
        named = {param.partition("=")[0].rpartition(":")[0] for param in self._repository.params}
        named.update(self._protection.named["command"])
        paths = sorted(self._protection.editable, key=lambda path: path not in named)
        return paths[:_MAX_FILES_TUNED]

    def _unlockable(self) -> list[str]:
        """Lists the files that the command names, and the settings files that are not source."""
        protection = self._protection
        sizes = self._file_set("").snapshot.sizes
        configs = [
            path
            for path, size in sizes.items()
            if path.endswith(_CONFIG_SUFFIXES)
            and size <= _MAX_CONFIG_BYTES
            and protection.rule(path) == NOT_SOURCE
        ]
        paths = dict.fromkeys([*protection.named["command"], *configs])
        return [path for path in paths if protection.rule(path)][:_MAX_FILES_TUNED]


def only_tunes(spec: Spec) -> bool:
    """Says whether a search can do nothing to a repository but change its settings."""
    return not spec.models.proposers and set(spec.operators) <= {"tune", "splice"}


def tunes_beside_a_model(task: TaskSpec) -> bool:
    """Says whether `tune` gets a share of a repository's proposals, though there is a model."""
    assert task.repository
    return bool(task.repository.params or (task.metric and task.repository.edit))
