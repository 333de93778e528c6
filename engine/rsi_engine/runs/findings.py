"""Defines a finding, which is what one criterion of the judge says about a candidate."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

Status = Literal["passed", "failed", "not-checked"]
VerdictOutcome = Literal["improved", "no-gain", "refused"]
OBJECTIVE = "objective"  # The criterion that looks for a gain. It never refuses a candidate.


class Finding(Struct, frozen=True):
    """Says whether a candidate met one criterion, and on what grounds. Its fields are public."""

    criterion: str
    status: Status
    detail: str


def first_failure(findings: Sequence[Finding]) -> Finding | None:
    """Returns the finding that refuses a candidate, if there is one."""
    return next((each for each in findings if each.status == "failed"), None)


def outcome_of(findings: Sequence[Finding]) -> VerdictOutcome:
    """Sums up findings. A candidate has improved if its gain is shown and nothing refuses it."""
    if first_failure(findings):
        return "refused"
    if any(each.criterion == OBJECTIVE and each.status == "passed" for each in findings):
        return "improved"
    return "no-gain"
