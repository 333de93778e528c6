"""Keeps what a run has learnt about behaviour: counterexamples, inputs to try, and refusals."""

import re
import textwrap

from rsi_engine.files.patches import hunks_of
from rsi_engine.runs import events
from rsi_engine.runs.findings import Finding
from rsi_engine.runs.state.candidates import START, TRIM, Candidate, CandidateIndex
from rsi_sandbox.call_protocol import Counterexample

INPUTS = "inputs"  # The template that asks a model for inputs that would tell two versions apart.
REVIEW = "review"  # The one that asks it whether a change has altered the measurement.
_OBJECTION = re.compile(r"(?m)^[\s*#>-]*OBJECTION\W(.*)")
_MAX_OBJECTION_CHARS = 400
_MAX_INPUTS = 40
_MAX_INPUT_CHARS = 4000
_SNIPPET = re.compile(r"(?ms)^ *`{3,} *(?:python3?|py)? *\r?\n(.*?)^ *`{3,}")


class Behaviour:
    """Follows the judge's inspections and refusals, so that later candidates are held to them."""

    def __init__(self, candidates: CandidateIndex, sign: int) -> None:
        self._candidates = candidates
        self._sign = sign
        self.counterexamples: list[Counterexample] = []
        self.suggested_inputs: list[str] = []
        self.asked_about: set[str] = set()  # The candidates that a model was asked for inputs to.
        self.reviewed: dict[str, str] = {}  # The candidate that each review is of, by its topic.
        self._objections: dict[str, str] = {}  # By the line of a patch that each is about.
        self._refused: dict[str, tuple[float, tuple[Finding, ...]]] = {}

    def refused(self) -> list[tuple[Candidate, tuple[Finding, ...]]]:
        """Returns each refused candidate that beat the start, best first, with its findings."""
        ids = sorted(self._refused, key=lambda id: -self._refused[id][0])
        return [(self._candidates[id], self._refused[id][1]) for id in ids]

    def objection_to(self, patch: str) -> str | None:
        """Returns a model's objection to a line of the patch, whichever candidate it was about."""
        lines = _changed_lines(patch)
        return next((text for line, text in self._objections.items() if line in lines), None)

    def apply(self, event: events.Event) -> None:
        """Takes in one event."""
        match event:
            case events.Inspected(calls=report) if report and report.counterexample:
                if report.counterexample not in self.counterexamples:
                    self.counterexamples.append(report.counterexample)
            case events.Rejected(score=float(score)):
                self._note_refusal(event.candidate, self._sign * score, event.findings)
            case events.Refused():
                fitness = self._candidates[event.candidate].fitness
                self._note_refusal(event.candidate, fitness, event.findings)
            case events.Scored() if self._refused:  # A repair has mended it.
                self._refused.pop(event.candidate, None)
            case events.Consulted(template=template) if template == REVIEW:
                self.reviewed[event.topic] = event.candidates[0]
            case events.Replied(candidate=None, topic=str(topic)) if topic in self.reviewed:
                self._note_objections(event.text, self._candidates[self.reviewed[topic]])
            case events.Consulted() if is_the_judges(event):
                self.asked_about.update(event.candidates)
            case events.Replied() if is_the_judges(event):
                snippets = map(textwrap.dedent, _SNIPPET.findall(event.text))
                short = [each for each in snippets if len(each) <= _MAX_INPUT_CHARS]
                self.suggested_inputs += short[:_MAX_INPUTS]

    def _note_objections(self, reply: str, candidate: Candidate) -> None:
        """Keeps each objection that quotes a line which the candidate really changes."""
        lines = _changed_lines(str(candidate.code))
        for objection in _OBJECTION.findall(reply):
            words = objection.strip(" *")[:_MAX_OBJECTION_CHARS]
            quotes = [each.lstrip("+-").strip() for each in re.findall("`([^`]+)`", objection)]
            quoted = [line for line in sorted(lines) if quotes and quotes[0] in line]
            if quoted and quotes[0]:
                line = min(quoted, key=len)
                self._objections[line] = f"the model finds the measurement changed: {words}"

    def _note_refusal(self, id: str, fitness: float, findings: tuple[Finding, ...]) -> None:
        is_proposal = self._candidates[id].order.operator != TRIM
        if is_proposal and fitness > self._candidates[START].fitness:
            self._refused[id] = fitness, findings


def is_the_judges(event: events.Event) -> bool:
    """Says whether an event is one of the judge's questions, or a model's reply to one."""
    if isinstance(event, events.Consulted):
        return event.template in (INPUTS, REVIEW)
    if isinstance(event, events.Replied):
        return event.candidate is None and event.purpose in (INPUTS, REVIEW)
    return False


def _changed_lines(patch: str) -> set[str]:
    """Returns the lines that a patch adds or removes, each after its sign."""
    hunks = hunks_of(patch)
    added = {f"+{line.strip()}" for hunk in hunks for line in hunk.new}
    return added | {f"-{line.strip()}" for hunk in hunks for line in hunk.old}
