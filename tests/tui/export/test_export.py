"""Checks the HTML report, the CSV tables and the programs that `rsi-tui export` writes."""

import csv
import json
import os
import time
from html.parser import HTMLParser
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rsi_engine.util.errors import UsageError
from rsi_engine.util.tables import write_csv
from rsi_tui.export.exporter import export
from support import inprocess, stored
from support.cli import rsi
from support.model_server import fenced

UNSAFE_TEXT = (
    '=1+1 </pre><script>alert(1)</script><img src=x onerror="y"> $\\frac{ {{7*7}} \x1b[2J 宽'
)


class Page(HTMLParser):
    """Collects the tags and the text of an HTML file."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def rows(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


async def test_a_report_needs_no_other_file_and_escapes_a_models_text(hill, server):
    code = inprocess.HILL.format(", ".join(["5.0"] * 8)) + f"# {UNSAFE_TEXT} {'x' * 100_000}\n"
    server.script = [f"Name: {UNSAFE_TEXT}\n{fenced(code)}"]
    state = await inprocess.run(hill, server=server, operators="rewrite", proposals=1)
    exported = json.loads(rsi("export", "run", "--json").stdout)
    page = Page(exported["report"])
    assert (
        "<script>alert(1)</script>" in page.text
        and "{{7*7}}" in page.text
        and "\x1b" not in page.text
    )
    assert "+    return [5.0" in page.text and "Family tree" in page.text
    assert not {"script", "link", "a", "iframe"} & {tag for tag, _ in page.tags}
    sources = [attributes["src"] for tag, attributes in page.tags if tag == "img"]
    assert len(sources) >= 4 and all(
        each.startswith("data:image/svg+xml;base64,") for each in sources
    )
    assert all("…" not in each and len(each) > 5000 for each in sources)
    start, child = rows("run/export/candidates.csv")
    assert (
        child["name"].startswith("'=1+1") and float(start["score"]) == state.candidates["c0"].score
    )
    assert "x" * 100_000 in rows("run/export/calls.csv")[0]["text"]
    assert (
        Path("run/export/best.py").read_text()
        == Path("run/export/programs/c1.py").read_text()
        == state.best.code
    )


@pytest.mark.parametrize(
    ("name", "table"), [("training", "curves"), ("codelab", "calibration"), ("policy", "scores")]
)
async def test_every_kind_of_run_is_exported(name, table):
    report, *_ = await export(stored.unpack(name), Path("out"))
    assert "Figures" in Page(report).text and rows(f"out/{table}.csv")


async def test_only_an_export_of_the_same_run_is_written_over():
    folder = stored.unpack("model")
    Path("mine").mkdir()
    Path("mine/best.py").write_text("mine")
    for place in ("mine", "mine/best.py"):
        with pytest.raises(UsageError, match="mine"):
            await export(folder, Path(place))
    assert Path("mine/best.py").read_text() == "mine"
    assert await export(folder, Path("new")) == await export(folder, Path("new"))
    with pytest.raises(UsageError, match="not empty"):
        await export(stored.unpack("policy"), Path("new"))


@given(st.text("=+-@ \t\r\n;,'\"a\0\ud800"), st.floats(allow_nan=False))
def test_no_cell_is_a_formula_and_numbers_stay_numbers(text, number):
    write_csv(Path("t.csv"), ["text", "number"], [[text, number]])
    [row] = rows("t.csv")
    assert float(row["number"]) == number and row["text"].count("a") == text.count("a")
    for piece in row["text"].replace("\t", ";").replace("\n", ";").split(";"):
        assert not piece.lstrip().startswith(tuple("=+-@"))


async def test_an_edit_to_an_export_is_not_written_over():
    folder = stored.unpack("model")
    await export(folder, Path("out"))
    Path("out/best.py").write_text("mine")
    later = time.time() + 1
    os.utime("out/best.py", (later, later))
    with pytest.raises(UsageError, match=r"best\.py has changed since it was exported"):
        await export(folder, Path("out"))
    assert Path("out/best.py").read_text() == "mine"
