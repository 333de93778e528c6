"""Checks how the judge joins its criteria's findings, and that a new criterion is easy to add."""

import re
from pathlib import Path

from rsi_engine.judging.criteria import registry
from rsi_engine.judging.criteria.base import Criterion, MorePairs
from rsi_engine.judging.judge import judge
from rsi_engine.judging.sides import Side
from rsi_engine.runs.findings import Finding, outcome_of
from support import inprocess
from support.model_server import fenced

CONTRIBUTING = Path(__file__).parents[3] / "CONTRIBUTING.md"


class Fixed(Criterion):
    def __init__(self, name, status):
        self.name, self.status = name, status

    def assess(self, start, candidate):
        return Finding(self.name, self.status, "") if self.status else MorePairs()


def judged(**statuses):
    return judge(Side(code="a"), Side(code="b"), [Fixed(*each) for each in statuses.items()])


def test_the_outcome_follows_from_the_findings():
    assert outcome_of(judged(check="not-checked", objective="passed")) == "improved"
    assert outcome_of(judged(check="passed", objective="not-checked")) == "no-gain"
    assert outcome_of(judged(check="failed", objective="passed")) == "refused"


def test_more_is_asked_for_only_while_nothing_refuses_the_candidate():
    assert judged(check="passed", objective=None) == MorePairs()
    findings = judged(objective=None, check="failed")
    assert [each.status for each in findings] == ["not-checked", "failed"]


async def test_the_criterion_in_the_guide_takes_one_file_and_one_line(hill, server, monkeypatch):
    guide = CONTRIBUTING.read_text().partition("## Add a criterion")[2]
    Path("length.py").write_text(re.findall(r"```python\n(.*?)```", guide, re.DOTALL)[0])
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(registry, "CRITERIA", ["length:Length", *registry.CRITERIA])
    better = inprocess.HILL.format(", ".join(["3.0"] * inprocess.SIZE))
    server.script = [fenced(better + "UNUSED = 1\n" * 20)]
    state = await inprocess.run(hill, server=server, proposals=1, operators="edit", max_repairs=0)
    assert state.verdict.outcome == "refused"
    assert state.verdict.findings[0] == Finding("length", "failed", "it grew from 2 lines to 22")
