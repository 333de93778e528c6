"""Reads what test runners say of passed and skipped tests, to hold a check to the start's."""

import re

_PASSED_COUNT = re.compile(
    r"\b(\d+) pass(?:ed|ing)\b"  # pytest, cargo, Jest and Mocha.
    r"|^Ran (\d+) tests?\b"  # unittest.
    r"|^\S pass +(\d+)$"  # Node and TAP.
    r"|^\[ +PASSED +\] (\d+) tests?\b"  # GoogleTest.
    r"|\bTests run: (\d+)|^(\d+) examples?, 0 failures"  # Maven and RSpec.
    r"|\btests failed out of (\d+)$",  # ctest.
    re.MULTILINE,
)
_SKIPPED_COUNT = re.compile(
    # pytest, cargo, Jest, Mocha and RSpec.
    r"\b(\d+) (?:skipped|xfailed|deselected|ignored|todo|pending)\b(?=[,;]| in \d| \||$)"
    r"|\b(?:skipped|expected failures)=(\d+)[,)]"  # unittest.
    r"|^\S (?:skipped|skip|todo) +(\d+)$"  # Node and TAP.
    r"|^\[ +SKIPPED +\] (\d+) tests?\b|YOU HAVE (\d+) DISABLED TEST"  # GoogleTest.
    r"|\bErrors: \d+, Skipped: (\d+)",  # Maven.
    re.MULTILINE,
)
# Go and ctest give no count of skipped tests.
_SKIPPED_UNCOUNTED = re.compile(
    r"^ *--- SKIP: (\S+)|^.*\bTest +#\d+: (.+?) \.* *\*\*\*(?:Skipped|Not Run \(Disabled\))",
    re.MULTILINE,
)
_SKIPPED_NAME = re.compile(
    r"^test (.+) \.\.\. ignored"  # cargo.
    r"|^(\S+::.+?) (?:SKIPPED|XFAIL)\b"  # pytest -v.
    r"|^(.+) \.\.\. (?:skipped |expected failure$)"  # unittest -v.
    r"|^\[ +SKIPPED +\] (\S+) \(\d+ ms\)",  # GoogleTest.
    re.MULTILINE,
)
_PASSED_NAME = re.compile(
    r"^(?:test )?(.+) \.\.\. ok$"
    r"|^(\S+::.+?) PASSED\b"
    r"|^\[ +OK +\] (\S+) \(\d+ ms\)"
    r"|^ *--- PASS: (\S+)"
    r"|^.*\bTest +#\d+: (.+?) \.* +Passed\b",
    re.MULTILINE,
)
_GO_PASSED = re.compile(r"^--- PASS: ", re.MULTILINE)


def shortfall(start: str, output: str) -> str | None:
    """Says how a check's output shows fewer tests to have run than the start's, if it does."""
    ran = set(_found(_PASSED_NAME, start))
    skipped_before = _skipped_names(start)
    newly_skipped = [name for name in _skipped_names(output) if name not in skipped_before]
    for name in newly_skipped:
        if name in ran:
            return f"skipped {name}, which the start's ran"
    if _passed(output) < _passed(start):
        return f"passed {_passed(output)} tests, and the start's passed {_passed(start)}"
    # Where tests are named, a skipped one that the start lacks has come with the change.
    count = _skipped(output) - (len(newly_skipped) if ran else 0)
    if count > _skipped(start):
        tests = "1 test" if count == 1 else f"{count} tests"
        return f"skipped {tests}, and the start's skipped {_skipped(start)}"
    return None


def _found(pattern: re.Pattern[str], output: str) -> list[str]:
    return ["".join(groups) for groups in pattern.findall(output)]


def _passed(output: str) -> int:
    return sum(map(int, _found(_PASSED_COUNT, output))) + len(_GO_PASSED.findall(output))


def _skipped(output: str) -> int:
    return sum(map(int, _found(_SKIPPED_COUNT, output))) + len(_found(_SKIPPED_UNCOUNTED, output))


def _skipped_names(output: str) -> list[str]:
    return [*_found(_SKIPPED_NAME, output), *_found(_SKIPPED_UNCOUNTED, output)]
