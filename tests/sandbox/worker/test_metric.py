"""Reads a metric from output as real programs print it."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rsi_sandbox.worker.commands.metric import NoMetric, read_metric


@pytest.mark.parametrize(
    ("output", "value", "unit"),
    [
        ("loss: 1.5", 1.5, ""),
        ("METRIC loss=1.5\n", 1.5, ""),
        ("loss = -2e-3.", -0.002, ""),
        ("loss: 9\nloss: .5\ndone", 0.5, ""),
        ("\x1b[1mloss\x1b[0m: \x1b[32m3\x1b[0m", 3, ""),
        ("10%| loss=4\r100%| loss=2, lr=1]", 2, ""),
        ("loss: 1 val_loss: 2 val/loss: 3 loss_2: 4", 1, ""),
        ("loss: 12.5ms", 12.5, "ms"),
        ("loss: 1,234,567.5 ops/s", 1234567.5, "ops/s"),
        ("loss=1,acc=2", 1, ""),
        ("loss: 0.3 after 5 epochs", 0.3, "after"),
        ("loss: 900 ± 10 ms", 900, "ms"),
        ("loss: 900ms +/- 10ms", 900, "ms"),
        ("loss: 900    (ms)", 900, "ms"),
        ("loss: 3s 20ms/step", 3, "s"),
        ("loss: 1\nloss: tensor([0.2])", 0.2, ""),
        ("loss: 1\nloss: [[0.2]]", 0.2, ""),
        ("loss: 1\nloss: $0.2", 0.2, ""),
        ("loss: 1\nloss: \N{MINUS SIGN}0.2", -0.2, ""),
        ("loss: 0.3 s: 5", 0.3, ""),
        ("loss: 97.5%", 97.5, "%"),
        ("{'loss': np.float64(0.25)}", 0.25, ""),
        ("loss: tensor(0.25, grad_fn=<Mean>)", 0.25, ""),
        ('{"loss": 1, "val": {"loss": 2}, "note": "loss: 3"}', 1, ""),
        ('INFO {"loss": 1e3}', 1000, ""),
    ],
)
def test_the_last_value_is_read(output, value, unit):
    assert read_metric(output, "loss")[:2] == (value, unit)


@pytest.mark.parametrize(
    "last",
    [
        "loss: nan",
        "loss=-inf",
        "loss: 1e999",
        '{"loss": null}',
        '{"loss": [1, 2]}',
        "loss: [0.2 0.3]",
        "loss: <0.001",
        "loss: 1s 200ms",
        "loss: 2 minutes, 55 seconds",
        "loss: 1 234 567",
        "loss: 1\N{NARROW NO-BREAK SPACE}234 ops/s",
        "loss: 1'234",
        "loss: 1,5",
        "loss: 0,123",
        "loss: 1:30",
        "loss: N/A",
        "loss: 9/10",
        "loss: 1min 30s",
        "loss: 1 234",
        "loss: 0x10",
        "loss: 1m30s",
        "loss: 1.2.3",
    ],
)
def test_a_last_value_that_is_not_a_plain_number_is_never_replaced_by_an_earlier_one(last):
    with pytest.raises(NoMetric, match="the last loss is not"):
        read_metric(f"loss: 1\n{last}", "loss")


def test_a_missing_metric_lists_the_names_that_were_there():
    with pytest.raises(NoMetric, match=r"no loss, only acc, val_loss, val\.f1$"):
        read_metric('acc=0.5 val_loss: 2\n{"val": {"f1": 1}, "name": "x"}', "loss")
    assert read_metric('{"val": {"f1": 1}}', "val.f1").value == 1


@pytest.mark.parametrize(
    ("printed", "start", "value"),
    [
        ("900 ms", "s", 0.9),
        ("5.0 ± 0.1 s", "ms", 5000),
        ("2 [s]", "msecs", 2000),
        ("1.5 hours", "mins", 90),
        ("2 GiB/s", "MiB/s", 2048),
        ("2 Gbps", "Mbps", 2000),
        ("2 GFLOPS", "MFlops", 2000),
        ("2 Mbytes", "kB", 2000),
        ("2 Gcells", "Mcells", 2000),
        ("120 it/min", "it/s", 2),
        ("1.5k", "", 1500),
        ("1.5 million", "", 1.5e6),
        ("0.3 after 5 epochs", "", 0.3),
        ("0.3 (best)", "worse", 0.3),
    ],
)
def test_units_are_converted_to_the_starts(printed, start, value):
    assert read_metric(f"t: {printed}", "t").in_unit(start) == pytest.approx(value)


@pytest.mark.parametrize(
    ("printed", "start"),
    [("2 MB", "s"), ("2", "ms"), ("2 s/it", "it/s"), ("2 m", "s"), ("2 Mb", "MB")],
)
def test_a_unit_that_cannot_be_converted_is_refused(printed, start):
    with pytest.raises(NoMetric, match="the metric came with"):
        read_metric(f"t: {printed}", "t").in_unit(start)


@given(st.floats(allow_nan=False, allow_infinity=False), st.text("abc :=,.0123\n"))
def test_any_float_is_read_back_exactly(value, before):
    for line in (f"loss: {value}", f"x=1 loss={value!r}", json.dumps({"loss": value})):
        assert read_metric(f"{before}\n{line}\n", "loss").value == value


@pytest.mark.parametrize(
    ("output", "start", "value"),
    [
        ("val loss 1.88", "", 1.88),
        ("val_loss: 900u", "", 0.0009),
        ("val_loss: 0.5", "u", 500_000),
        ("val_loss: 2k", "", 2000),
    ],
)
def test_bare_prefixes_and_names_with_spaces_are_read(output, start, value):
    assert read_metric(output, "val_loss").in_unit(start) == pytest.approx(value)
