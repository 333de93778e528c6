"""Reads `--param`, and checks the values that each kind of domain gives."""

import contextlib
import random

import msgspec
import pytest

from rsi_engine.config.space import Choices, Domain, Range
from rsi_engine.tuning.specs import parse_domain, parse_spec
from rsi_engine.util.errors import UsageError


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1e-5..1e-1:log", Range(1e-5, 0.1, "log")),
        ("2..12", Range(2, 12)),
        ("0..0.6", Range(0.0, 0.6)),
        ("1e1..1e3", Range(10.0, 1000.0)),
        (" -3 .. -1 : LINEAR", Range(-3, -1)),
        (".5..0.999:logit", Range(0.5, 0.999, "logit")),
        ("rbf, linear", Choices(("rbf", "linear"))),
        ("True,false", Choices((True, False))),
        ("256,16,64", Choices((16, 64, 256))),
        ("sqrt,0.5,None", Choices(("sqrt", 0.5, None))),
        ("'none',\"a,b\",1,true", Choices(("none", "a,b", 1, True))),
    ],
)
def test_a_domain_is_read_with_the_types_of_its_values(text, expected):
    assert repr(parse_spec(f"x={text}").domain) == repr(expected)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("lr=5..1", "the range is empty"),
        ("lr=1..1", "the range is empty"),
        ("lr=0..1:log", "cannot reach zero"),
        ("lr=-1.0..1.0:log", "cannot reach zero"),
        ("lr=0.5..1:logit", "between 0 and 1"),
        ("lr=1..5:lgo", "no scale 'lgo'"),
        ("lr=1...5", "not a range"),
        ("lr=a..b", "not a range"),
        ("lr=1..", "not a range"),
        ("lr=nan..inf", "not a range"),
        ("lr=1..1e999", "too large"),
        ("lr=0.1", "nothing to choose"),
        ("lr=0.1,1:log", "only a range has a scale"),
        ("lr=", "a value is missing"),
        ("lr=a,,b", "a value is missing"),
        ("lr=1,1.0", "given twice"),
        ("lr='a,b", "quote"),
        ("widths=(8,8),(16,16)", "cannot be a list"),
        ("=1..2", "name is missing"),
    ],
)
def test_a_wrong_spec_is_refused_with_its_cause(typed, cause):
    with pytest.raises(UsageError) as raised:
        parse_spec(typed)
    assert str(raised.value).startswith(f"--param {typed}: ") and cause in str(raised.value)


def test_any_text_is_refused_or_gives_a_domain_that_prints_and_is_stored_as_itself():
    pieces = [
        "1",
        "25",
        "0.5",
        "-",
        "e-3",
        "..",
        "..",
        ",",
        ",",
        ":log",
        "'",
        '"',
        "a",
        "true",
        " ",
    ]
    rng = random.Random(0)
    domains = []
    for _ in range(20_000):
        with contextlib.suppress(UsageError):
            typed = "x=" + "".join(rng.choices(pieces, k=rng.randint(3, 6)))
            domains.append(parse_spec(typed).domain)
    assert {type(each) for each in domains} == {Range, Choices}
    for domain in domains:
        assert repr(parse_domain(str(domain))) == repr(domain)
        assert repr(msgspec.json.decode(msgspec.json.encode(domain), type=Domain)) == repr(domain)


@pytest.mark.parametrize(
    "text",
    [
        "1e-5..0.1:log",
        "-2.0..3.0",
        "2..12",
        "1..5000:log",
        "0.5..0.9999:logit",
        "1.0..1.001",
        "a,b,3",
    ],
)
def test_a_domain_gives_its_own_short_values_and_finds_each_again(text):
    domain = parse_domain(text)
    rng = random.Random(0)
    values = {domain.value_at(rng.uniform(-0.2, 1.2)) for _ in range(500)}
    assert len(values) >= min(domain.size, 100)
    for value in values:
        assert domain.holds(value) and len(str(value)) <= 8
        position = domain.position_of(value)
        again = domain.value_at(position)
        assert domain.position_of(again) == pytest.approx(position, abs=0.005)
