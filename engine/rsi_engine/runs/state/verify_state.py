"""Defines the state of `rsi-tui verify`: a run with one candidate, and no search."""

from rsi_engine.runs import commands
from rsi_engine.runs.state.search_state import SearchState

VERIFY = "verify"  # It stands where a list of runs has the name of a search.
CHANGE = "c1"  # The id of the change that is judged. The base is the start.


class VerifyState(SearchState):
    """Holds a run whose only work is to judge a change."""

    @property
    def method(self) -> str:
        return VERIFY

    def pairs_for_test(self, evaluations: int) -> int:
        """Gives the test every evaluation, since there is no winner to pick."""
        return evaluations // 2

    def settings(self) -> dict[str, str]:
        return {"search": self.method}

    def refusal(self, request: commands.Request) -> str | None:
        return "this run judges one change, and takes no other"
