"""Chooses the operators for a repository when the user has named none."""

from rsi_engine.proposing.request import ProposalRequest
from rsi_engine.runs.state.search_state import SearchState
from rsi_engine.tasks.repository.tunables import tunes_beside_a_model

_SPLICE_SHARE = 0.15


def repository_shares(request: ProposalRequest, state: SearchState) -> dict[str, float]:
    """Leaves out `mutate`, which in a training script would soon change how the loss is printed."""
    if not state.spec.models.proposers:
        return {"tune": 1.0}
    shares = dict(request.with_model)
    if not state.task.prefers_new:  # There is working code to keep.
        shares["edit"] = shares.get("edit", 0) + shares.pop("new", 0)
    if not tunes_beside_a_model(state.task):
        shares.pop("tune", None)
    shares["splice"] = _SPLICE_SHARE
    return {name: share for name, share in shares.items() if share}
