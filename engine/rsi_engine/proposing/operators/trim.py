"""Defines the `trim` operator, which only runs at the end of a search of a repository."""

from rsi_engine.judging.trimming import needed_hunks
from rsi_engine.proposing.operators.base import Operator, OperatorContext, Proposal


class Trim(Operator):
    """Copies the winner, without the hunks that its gain was shown not to need."""

    async def propose(self, context: OperatorContext) -> Proposal:
        [winner] = context.parents
        files = context.repository.file_set("").with_only(needed_hunks(context.state, winner))
        return Proposal(files.code, winner.name, winner.description)
