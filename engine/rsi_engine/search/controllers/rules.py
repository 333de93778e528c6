"""Holds the hand-written rules for when `tune` continues, polishes, widens or restarts.

A chain continues until it stops gaining. One that improved the best is followed by polishing, and
any other by a restart, or by widening on an exact task. If the budget cannot pay for a restart, the
best is polished for as long as that helps. If most of a chain's gain comes from staying alive, the
rules widen and then restart. They still polish every third time, since staying alive may be the
goal.
"""

from rsi_engine.proposing.moves import ChainProgress, Move

_CLOSE_TO_BEST = 0.97
_ROUNDS_TO_CATCH_UP = 100  # A chain that is not close by then loses the rest of its `min_rounds`.
_MOSTLY = 0.75


def move_by_rules(chain: ChainProgress) -> Move:
    """Continues a chain until it stops gaining, and then picks what it has not tried lately."""
    if chain.may_continue and not _has_stalled(chain):
        return "continue"
    if not chain.is_noisy:
        return "polish" if _is_worth_polishing(chain) else "widen"
    if _only_survives(chain) and _is_close(chain):
        return _way_out_of_surviving(chain)
    if _is_worth_polishing(chain):
        return "polish"
    if chain.affords_planned_restart:
        return "restart"
    has_polished_in_vain = chain.polished or chain.began_with == "polish"
    if has_polished_in_vain and not chain.best_improved and chain.affords_cheap_restart:
        return "restart"
    return "polish"


def _has_stalled(chain: ChainProgress) -> bool:
    min_rounds = chain.min_rounds
    if _only_survives(chain):
        min_rounds = 0
    elif not _is_close(chain):
        min_rounds = min(min_rounds, _ROUNDS_TO_CATCH_UP)
    return chain.rounds >= min_rounds and chain.staleness >= 1


def _is_close(chain: ChainProgress) -> bool:
    return chain.share_of_best >= _CLOSE_TO_BEST


def _only_survives(chain: ChainProgress) -> bool:
    return chain.survival_share >= _MOSTLY


def _is_worth_polishing(chain: ChainProgress) -> bool:
    if chain.began_with == "polish":
        return chain.best_improved
    # The first chain always improves on the start, and there may be better places to polish.
    return chain.explored > 0 and (chain.best_improved or not chain.polished)


def _way_out_of_surviving(chain: ChainProgress) -> Move:
    """Widens, and then restarts. It polishes in every third turn, as survival may be the goal."""
    if chain.began_with == "restart":
        return "widen"
    if chain.began_with == "widen" and chain.explored > 2 * (chain.polished + 1):
        return "polish"
    return "restart"
