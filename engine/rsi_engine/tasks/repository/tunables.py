"""Finds the settings in a repository's editable files, and chooses those that `tune` may set."""

from collections.abc import Callable

from rsi_engine.config.spec import Spec
from rsi_engine.config.task import TaskSpec
from rsi_engine.files.repository.patched import PatchedSnapshot
from rsi_engine.files.repository.protection import Protection
from rsi_engine.tuning.choosing import chosen, describe_choice
from rsi_engine.tuning.parameters import Parameter
from rsi_engine.tuning.settings import find_settings

_MAX_FILES_TUNED = 200


class Tunables:
    """Lists the settings of any version of one repository."""

    def __init__(
        self, task: TaskSpec, protection: Protection, file_set: Callable[[str], PatchedSnapshot]
    ) -> None:
        assert task.repository
        self._task = task
        self._params = task.repository.params
        self._protection = protection
        self._file_set = file_set

    def numbers(self, patch: str) -> list[Parameter]:
        """Finds the named numbers in the editable files, whether or not they are to be tuned."""
        read = self._file_set(patch).read
        paths = self._protection.editable[:_MAX_FILES_TUNED]
        return [each for path in paths for each in find_settings(path, read(path) or "")]

    def settings(self, patch: str) -> list[Parameter]:
        """Returns the numbers that `tune` may set: those of `--param`, or else the known ones."""
        return chosen(self.numbers(patch), self._params, has_metric=bool(self._task.metric))

    def notes(self, spec: Spec) -> list[str]:
        """Says what is tuned. Raises `UsageError` if the run only tunes, and has nothing to."""
        if self._params or only_tunes(spec):
            return describe_choice(self.numbers(""), self.settings(""), self._params)
        return []


def only_tunes(spec: Spec) -> bool:
    """Says whether a search can do nothing to a repository but set its numbers."""
    return not spec.models.proposers and set(spec.operators) <= {"tune", "splice"}
