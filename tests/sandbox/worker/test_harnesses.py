"""Reads excerpts of what the real harnesses and test runners print, with their numbers rounded."""

import json

import pytest

from rsi_sandbox.worker.commands import benchmarks, runners
from rsi_sandbox.worker.commands.metric_lines import excess, metric_lines
from rsi_sandbox.worker.harnesses import registry
from rsi_sandbox.worker.harnesses.base import Results

GO = """\
goos: linux
goarch: amd64
pkg: example.com/sums
cpu: Intel(R) Xeon(R) Processor
BenchmarkTotal-2   \t     100\t     22000 ns/op
checksum 26
BenchmarkOther/n=1000-2         \tchecksum 26
checksum 26
    2262\t      1100 ns/op\t   6.98 MB/s
PASS
ok  \texample.com/sums\t0.047s
"""
GOOGLE = """\
checksum 26
Run on (2 X 2100 MHz CPU s)
CPU Caches:
  L1 Data 48 KiB (x2)
Load Average: 2.76, 1.22, 0.48
------------------------------------------------------------------------
Benchmark              Time             CPU   Iterations UserCounters...
------------------------------------------------------------------------
BM_Total           22000 ns        21886 ns           65 items_per_second=35.8607k/s
BM_Other/1000       1.10 us         1.08 us         1946
"""
GOOGLE_ROWS = [
    {"name": "BM_Total", "run_type": "iteration", "real_time": 22000, "time_unit": "ns"},
    {"name": "BM_Other/1000", "run_type": "iteration", "real_time": 1.1, "time_unit": "us"},
]
HYPERFINE = """\
checksum 26
Benchmark 1: ./total
  Time (mean ± σ):       4.1 ms ±   1.8 ms    [User: 0.6 ms, System: 0.0 ms]
  Range (min … max):     2.9 ms …   5.4 ms    2 runs
"""
CRITERION = """\
    Finished `bench` profile [optimized] target(s) in 0.05s
checksum 26
Benchmarking total
Benchmarking total: Analyzing
total                   time:   [21.900 µs 22.000 µs 22.100 µs]
                        change: [-1.0% +0.1% +1.2%] (p = 0.90 > 0.05)
                        No change in performance detected.
"""
PYPERF = "checksum 26\n.....\ntotal: Mean +- std dev: 22.0 us +- 0.4 us\n"
PYPERF_FILE = {
    "version": "1.0",
    "metadata": {"name": "total", "unit": "second"},
    "benchmarks": [{"runs": [{"warmups": [[1, 9.0]]}, {"values": [2.0e-5, 2.5e-5]}]}],
}


@pytest.mark.parametrize(
    ("name", "output", "files", "seconds"),
    [
        ("go test -bench", GO, {}, {"BenchmarkTotal": 22e-6, "BenchmarkOther/n=1000": 1.1e-6}),
        (
            "Google Benchmark",
            GOOGLE,
            {"a.json": {"context": {}, "benchmarks": GOOGLE_ROWS}},
            {"BM_Total": 22e-6, "BM_Other/1000": 1.1e-6},
        ),
        (
            "hyperfine",
            HYPERFINE,
            {"a.json": {"results": [{"command": "./total", "mean": 0.0041, "times": [0.0041]}]}},
            {"./total": 0.0041},
        ),
        (
            "criterion",
            CRITERION,
            {
                "total/new/benchmark.json": {"full_id": "total"},
                "total/new/estimates.json": {"slope": None, "mean": {"point_estimate": 22000}},
            },
            {"total": 22e-6},
        ),
        ("pyperf", PYPERF, {"a.json": PYPERF_FILE}, {"total": 22.5e-6}),
        ("pyperf", PYPERF, {}, {"total": 22e-6}),
        (
            "timeit",
            "checksum 26\n10000 loops, best of 5: 22 usec per loop\n",
            {},
            {"timeit": 22e-6},
        ),
    ],
)
def test_a_harness_is_recognised_and_read_in_seconds(name, output, files, seconds):
    harnesses = registry.shown_by(output)
    assert [each.name for each in harnesses] == [name]
    results = Results(output, {path: json.dumps(each) for path, each in files.items()}, [])
    assert benchmarks.seconds_of(benchmarks.read_all(harnesses, results)) == pytest.approx(seconds)
    assert registry.users_text(harnesses, output) == "checksum 26\n"


@pytest.mark.parametrize("text", ["", "{", '{"context": {}, "benchmarks": [{"name": "a"}]}'])
def test_a_result_that_cannot_be_read_names_the_harness(text):
    with pytest.raises(benchmarks.NoBenchmarks, match="Google Benchmark's result cannot be read"):
        benchmarks.read_all(registry.shown_by(GOOGLE), Results(GOOGLE, {"a.json": text}, []))


@pytest.mark.parametrize(
    ("report", "words"),
    [
        ({"a": [1.0]}, "no result for b"),
        ({"a": [1.0], "b": [1.0, 1e-9]}, "more results than the start's, for b"),
        ({"a": [1.0], "b": [1.0], "c": [1e-9]}, "more results than the start's, for c"),
    ],
)
def test_a_candidate_must_have_the_starts_benchmarks(report, words):
    with pytest.raises(benchmarks.NoBenchmarks, match=words):
        benchmarks.as_the_starts(registry.shown_by(GO), report, {"a": [1.0], "b": [1.0]})


@pytest.mark.parametrize(
    ("start", "ours", "is_excess"),
    [
        ("loss: 2", "loss: 1", False),
        ("loss: 2", "loss: 2\nloss: 0", True),
        ("loss: 2", "loss: 2 loss: 0", True),
        ("epoch 1 loss: 2", "epoch 1 loss: 2\nepoch 2 loss: 1", False),
        ("epoch 1 loss: 2", "epoch 1 loss: 2\nepoch 1 loss: 0", True),
        ("epoch 1 loss: 2", "epoch 1 loss: 2\nloss: 0", True),
    ],
)
def test_only_progress_lines_may_print_the_metric_more_often(start, ours, is_excess):
    problem = excess(metric_lines(start, "loss"), metric_lines(ours, "loss"), "loss")
    assert bool(problem) == is_excess


@pytest.mark.parametrize(
    ("start", "ours", "words"),
    [
        ("3 passed in 0.1s", "2 passed, 1 skipped in 0.1s", "passed 2 tests"),
        ("Ran 3 tests in 0.1s\n\nOK", "Ran 3 tests in 0.1s\n\nOK (skipped=1)", "skipped 1 test"),
        ("--- PASS: TestA (0.00s)", "--- SKIP: TestA (0.00s)", "skipped TestA"),
        ("test a ... ok", "test a ... ignored", "skipped a"),
        ("3 passed, 1 skipped in 0.1s", "4 passed in 0.1s", None),
        ("test a ... ok\n0 ignored;", "test a ... ok\ntest new ... ignored\n1 ignored;", None),
    ],
)
def test_a_check_may_not_skip_what_the_starts_ran(start, ours, words):
    problem = runners.shortfall(start, ours)
    assert words in problem if words else problem is None
