"""Judges changes by what a real benchmark harness reports, and by what a terminal would show."""

import shutil
import sys

import pytest

import rsi_engine
from support.cli import rsi
from support.repositories import PYTHON, commit_all, write_tree

LOCAL = {"sandbox": "local", "unconfined": True, "out": "run"}
LIBRARY = """
    def total(n):
        for _ in range({total}):
            result = sum(range(n))
        return result


    def other(n):
        for _ in range({other}):
            result = sum(range(n))
        return result
"""
TESTS = """
    import lib

    def test_total(benchmark):
        assert benchmark(lib.total, 300) == 44850

    def test_other(benchmark):
        assert benchmark(lib.other, 300) == 44850
"""
PYTEST = (
    f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest -q -p pytest_benchmark.plugin "
    "-p no:cacheprovider --benchmark-max-time=0.02"
)


async def verified(changed, **options):
    files = {"lib.py": LIBRARY.format(total=200, other=1), "test_speed.py": TESTS}
    root = commit_all(write_tree("project", files))
    write_tree(root, {"lib.py": LIBRARY.format(**changed)})
    return (await rsi_engine.verify(root, **LOCAL, **options)).verdict


async def test_timeit_is_scored_by_its_own_result_though_it_takes_as_long():
    command = f"{PYTHON} -m timeit -r 2 -n 10 -s 'import lib' 'lib.total(300)'"
    verdict = await verified({"total": 1, "other": 1}, command=command)
    assert (verdict.outcome, verdict.unit) == ("improved", "s")
    assert verdict.ratio > 20 and verdict.start < 0.05


async def test_one_benchmark_may_not_pay_for_the_gain_of_another():
    changed = {"total": 1, "other": 30}
    verdict = await verified(changed, command=PYTEST, metric="test_total", results="may-differ")
    [failure] = [each for each in verdict.findings if each.status == "failed"]
    assert (verdict.outcome, failure.criterion) == ("refused", "guard:test_other")


async def test_an_unknown_benchmark_lists_the_known_ones():
    with pytest.raises(rsi_engine.RunError, match="called totl, only test_total, test_other"):
        await verified({"total": 1, "other": 1}, command=PYTEST, metric="totl")


@pytest.mark.skipif(
    not shutil.which("perl"), reason="needs Perl, which buffers what goes to a pipe"
)
async def test_the_last_value_is_the_one_that_a_terminal_shows_last():
    script = 'print "loss: 9\\n"; print STDERR "loss: %s\\n";'
    root = commit_all(write_tree("project", {"fit.pl": script % 2}))
    write_tree(root, {"fit.pl": script % "900m"})
    options = {"metric": "loss", "direction": "minimise", "edit": ["fit.pl"]}
    verdict = (await rsi_engine.verify(root, command="perl fit.pl", **LOCAL, **options)).verdict
    assert (verdict.start, verdict.best) == (2, 0.9)


async def test_a_printed_metric_needs_a_direction():
    command = f"{PYTHON} -c 'import lib; print(\"loss:\", lib.other(3))'"
    with pytest.raises(rsi_engine.RunError, match="--metric loss needs --direction"):
        await verified({"total": 1, "other": 1}, command=command, metric="loss")


@pytest.mark.parametrize(("harness", "is_warned_of"), [("-m timeit -r1 -n1", False), ("-c", True)])
def test_a_build_in_the_command_matters_only_if_its_wall_time_is_the_score(harness, is_warned_of):
    files = {"lib.py": "x = 1\n", "Makefile": f"all:\n\t{PYTHON} {harness} 'import lib'\n"}
    root = commit_all(write_tree("project", files))
    done = rsi("eval", root, "--command", "make -s", "--sandbox", "local", "--unconfined")
    assert ("Build with --setup" in done.stdout + done.stderr) == is_warned_of
