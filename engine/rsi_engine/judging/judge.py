"""Compares two programs. A search, trimming and `rsi-tui verify` all decide through this."""

from collections.abc import Sequence

from rsi_engine.judging.criteria.base import Criterion, Request
from rsi_engine.judging.sides import Side
from rsi_engine.runs.findings import Finding, first_failure


def judge(start: Side, candidate: Side, criteria: Sequence[Criterion]) -> list[Finding] | Request:
    """Returns each criterion's finding, or else the first thing that must still be observed.

    It reads nothing but what has been observed, so a resumed run comes to the same result.
    """
    assessments = [criterion.assess(start, candidate) for criterion in criteria]
    findings = [each for each in assessments if isinstance(each, Finding)]
    requests = [each for each in assessments if not isinstance(each, Finding)]
    if requests and not first_failure(findings):
        return requests[0]
    # Nothing more is spent on a candidate that is refused.
    return [
        each if isinstance(each, Finding) else criterion.not_checked("it was refused before this")
        for criterion, each in zip(criteria, assessments, strict=True)
    ]
