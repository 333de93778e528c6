"""Checks that the tests inside a source file cannot be changed along with its code."""

import pytest

from rsi_engine.files.repository.inline_tests import keeps_tests

DOCTEST = (
    'def total(n):\n    """Sums.\n\n    >>> total(4)\n    6\n    """\n    return sum(range(n))\n'
)
EXAMPLE = "/// ```\n/// assert_eq!(f(), 1);\n/// ```\npub fn f() -> u8 {\n    1\n}\n"


@pytest.mark.parametrize(
    ("old", "new", "is_kept"),
    [
        ("sum(range(n))", "n * (n - 1) // 2", True),
        ("Sums.", "Adds up.", True),
        ("    6\n", "    6\n    >>> total(0)\n    0\n", True),
        ("    6\n", "    10\n", False),
        ("total(4)", "total(4)  # doctest: +SKIP", False),
        ('    """Sums.', '    pass\n    """Sums.', False),
    ],
)
def test_a_doctest_stays_as_it_is(old, new, is_kept):
    assert keeps_tests("a.py", DOCTEST, DOCTEST.replace(old, new)) == is_kept


def test_a_rust_example_stays_as_it_is():
    assert keeps_tests("a.rs", EXAMPLE, EXAMPLE.replace("    1\n", "    2 - 1\n"))
    assert not keeps_tests("a.rs", EXAMPLE, EXAMPLE.replace("(), 1)", "(), 2)"))


@pytest.mark.parametrize(
    "item",
    [
        "#[cfg(test)]\nuse a::{B, C};",
        "#[cfg(test)] use a::{B, C};",
        "#[cfg(test)]\nuse a::{\n    B,\n};",
        "#[test]\n// It holds;\nfn one() { assert!(B); } // Always.",
    ],
)
def test_a_rust_test_ends_where_its_item_does(item):
    text = f"{item}\n\npub fn f() {{\n    1\n}}\n"
    assert keeps_tests("a.rs", text, text.replace("    1\n", "    2\n"))
    assert not keeps_tests("a.rs", text, text.replace("B", "D"))


def test_only_somebodys_own_change_may_add_a_rust_test():
    before = "#[cfg(test)]\nmod tests {\n    #[test]\n    fn one() {}\n}\n"
    after = before.replace("{}\n", "{}\n    #[test]\n    fn two() {}\n")
    assert keeps_tests("a.rs", before, after, may_add=True)
    assert not keeps_tests("a.rs", before, after)
    assert not keeps_tests("a.rs", after, before, may_add=True)
