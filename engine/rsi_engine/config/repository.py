"""Defines the options that make a repository a task, and the record of them that a run stores."""

from typing import Annotated, Literal, get_args

from msgspec import Meta, Struct

from rsi_engine.config.options import About

_Text = Annotated[str, Meta(pattern=r"^\s*[^\s\x00][^\x00]*$")]
_Direction = Literal["minimise", "maximise", "minimize", "maximize"]
_COMMAND_HELP = "Makes TASK a repository. The score is its harness's result, its time or --metric."
_PARAM_HELP = (
    "A setting to tune: lr=1e-5..1e-1:log, depth=2..12, kernel=rbf,linear, or just its name. "
    "Default: known hyperparameters."
)
_EDIT_HELP = "Files that may change. Default: source files, but no tests or benchmarks."


class RepositoryOptions(Struct, frozen=True, kw_only=True):
    """Holds the flags of `rsi-tui run DIR --command CMD`."""

    command: Annotated[_Text | None, About(_COMMAND_HELP, "CMD")] = None
    direction: Annotated[
        _Direction | None, About("Which way --metric should go.", choices=get_args(_Direction))
    ] = None
    check: Annotated[_Text | None, About("Must exit 0, or the candidate fails.", "CMD")] = None
    setup: Annotated[_Text | None, About("Builds a candidate first. Not timed.", "CMD")] = None
    holdout: Annotated[
        _Text | None, About("Run in place of --command, for the start and the winner only.", "CMD")
    ] = None
    edit: Annotated[tuple[_Text, ...], About(_EDIT_HELP, "GLOB", None, True)] = ()
    param: Annotated[tuple[_Text, ...], About(_PARAM_HELP, "SPEC", None, True)] = ()
    goal: Annotated[
        str | None, About("What to improve and what must hold, for the model.", "TEXT")
    ] = None


class Repository(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Describes a repository task. Stored runs depend on these names."""

    root: str
    command: str
    check: str | None = None
    setup: str | None = None
    holdout: str | None = None
    edit: tuple[str, ...] = ()
    variables: dict[str, str] = {}  # They are kept, so that a resume finds the same toolchain.
    ignored: tuple[str, ...] = ()
    params: tuple[str, ...] = ()
    caches: tuple[str, ...] = ()  # The ignored paths that commands must make for themselves.
    lacks_direction: bool = False  # If so, --metric has to name one of a harness's benchmarks.
    protected: dict[str, str] = {}  # The files that the start's run showed to be the measurement's.
    unlocked: tuple[str, ...] = ()  # The files that it showed to be source, whatever their names.

    @property
    def commands(self) -> dict[str, str]:
        """Returns each command that was given, by the name of its flag."""
        given = {name: getattr(self, name) for name in ("setup", "check", "command", "holdout")}
        return {name: command for name, command in given.items() if command}
