"""Defines the errors that end an evaluation without a score, and builds their messages."""

FAILURE_KINDS = ("syntax", "error", "invalid", "timeout", "memory", "crash")


class ProgramFailure(Exception):
    """Reports that the candidate is at fault. `kind` is one of `FAILURE_KINDS`."""

    def __init__(self, kind: str, message: str, detail: str = "", episode: int = 0) -> None:
        super().__init__(message)
        self.kind = kind
        self.episode = episode
        self.message = message[:500]
        self.detail = detail[-4000:]


class TaskError(Exception):
    """Reports that the task cannot be set up, whatever the candidate."""


def seed_timeout(timeout: float, episode: int) -> ProgramFailure:
    return ProgramFailure("timeout", f"one seed's calls took over {timeout:g} s", episode=episode)


def malformed_reply(episode: int = 0) -> ProgramFailure:
    return ProgramFailure("invalid", "the program sent the scorer garbage", episode=episode)


def summarise(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def clean_text(text: object) -> str:
    """Convert to a string without lone surrogates, which JSON can carry and UTF-8 cannot."""
    return str(text).encode(errors="replace").decode()


MALFORMED = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError)
"""What a command writes may be anything. Reading it as if it had the expected form raises these."""
