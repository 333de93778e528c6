"""Finds a project's rules for contributors, and the formatters and linters that it names."""

import pytest

from rsi_engine.files.repository.snapshot import Snapshot, capture
from rsi_engine.tasks.repository.conventions import StyleTools, contributor_rules
from support.repositories import write_tree


def snapshot(files):
    return Snapshot(capture(write_tree("repo", files)).archive)


@pytest.mark.parametrize(
    ("files", "names"),
    [
        ({"pyproject.toml": "# We might use ruff.\n"}, []),
        ({"pyproject.toml": "[tool.ruff]\n# flake8-bugbear"}, ["ruff format", "ruff check"]),
        ({"pyproject.toml": "[tool.black]\n[tool.ruff]"}, ["black", "ruff check"]),
        ({".flake8": "", "Cargo.toml": "[lints.clippy]"}, ["rustfmt", "flake8", "clippy"]),
    ],
)
def test_a_project_has_the_tools_that_its_settings_name(files, names):
    tools = StyleTools(snapshot(files)).for_files(["a.py", "src/lib.rs"])
    assert [each.name for each in tools] == names


def test_long_rules_leave_room_for_the_next_file_and_a_pointer_is_left_out():
    files = {"AGENTS.md": "Be brief. " * 2000, "CLAUDE.md": "@AGENTS.md"}
    files[".github/CONTRIBUTING.md"] = "Every public function must have a docstring."
    rules = contributor_rules(snapshot(files))
    assert [each.path for each in rules] == ["AGENTS.md", ".github/CONTRIBUTING.md"]
    assert rules[1].text.endswith("a docstring.") and len(rules[0].text) < 8100
