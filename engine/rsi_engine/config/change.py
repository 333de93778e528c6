"""Defines the options that name a change for `rsi-tui verify`, and the record that a run stores."""

from typing import Annotated

from msgspec import Struct
from msgspec.structs import replace

from rsi_engine.config.options import About

_BASE_HELP = "Judge the change since the merge base with this branch or commit. Default: HEAD."
_HEAD_HELP = "Judge this branch or commit, in place of the working tree. It needs --base."
_PATCH_HELP = "Judge this patch, which `git apply` must take, against the folder as it is."


class ChangeOptions(Struct, frozen=True, kw_only=True):
    """Holds the flags that say which change is to be judged."""

    base: Annotated[str | None, About(_BASE_HELP, "REF")] = None
    head: Annotated[str | None, About(_HEAD_HELP, "REF")] = None
    patch: Annotated[str | None, About(_PATCH_HELP, "FILE")] = None


class Change(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Describes a change by the files that it touches. Stored runs depend on these names."""

    title: str  # It names the two sides.
    flags: tuple[str, ...] = ()  # The words that give `rsi-tui verify` the same change again.
    commits: tuple[str, ...] = ()  # The subjects of its commits, the oldest first.
    measured: tuple[str, ...] = ()
    """The files that the measured version takes from the change."""
    held_back: dict[str, str] = {}
    """The protected files, with why each is so. They keep the base's version while measuring."""
    shared: tuple[str, ...] = ()
    """The new benchmarks and data, which the base is given too."""

    def protecting(self, files: dict[str, str], unlocked: tuple[str, ...]) -> "Change":
        """Returns the change with these files held back too, and those measured after all."""
        held_back = {path: why for path, why in self.held_back.items() if path not in unlocked}
        held_back |= {path: files[path] for path in self.measured if path in files}
        touched = sorted([*self.measured, *self.held_back])
        measured = tuple(path for path in touched if path not in held_back)
        return replace(self, measured=measured, held_back=held_back)
