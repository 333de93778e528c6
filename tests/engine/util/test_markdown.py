"""Renders text that was written into Markdown, to see that it stays text."""

import re

from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from rsi_engine.util.markdown import fenced, plain_text

RENDERER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [*"`*_[]()<>|~&!#@\\-+=.1 \n:", "a", "``", "<b>", "@octo", "#12", "http://x.test", "&amp;"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)


@settings(max_examples=1500)
@given(TEXTS, st.booleans())
def test_any_text_renders_as_words_and_code_that_mention_and_link_nothing(text, in_table):
    written = plain_text(text, in_table=in_table)
    page = f"| h |\n|---|\n| {written} |" if in_table else f"- {written}"
    tokens = RENDERER.parse(page)
    blocks = {each.tag for each in tokens} - {"", "table", "thead", "tbody", "tr", "th", "td"}
    assert (
        blocks <= {"ul", "li", "p"} and sum(each.type.endswith("list_open") for each in tokens) <= 1
    )
    inline = [each for each in tokens if each.type == "inline"]
    parts = inline[-1].children if inline else []
    assert {each.type for each in parts} <= {"text", "code_inline"}
    assert not any(re.search(r"@\w|#\d|://", each.content) for each in parts if each.type == "text")
    shown = "".join(each.content for each in parts)
    assert re.sub(r"[`\s\\]", "", shown) == re.sub(r"[`\s\\]", "", text)


def test_code_stays_readable():
    assert plain_text("Cache `a_b[0]` for @octo") == "Cache `a_b[0]` for `@octo`"


@given(TEXTS)
def test_nothing_closes_a_fence_early(text):
    [token] = RENDERER.parse(fenced(text, "sh"))
    assert token.content == f"{text}\n"
