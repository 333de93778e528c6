"""Checks which folders a confined candidate may read."""

from pathlib import Path

from rsi_sandbox.worker.isolation.confinement import python_folders


def test_an_installed_engine_is_not_readable(tmp_path):
    for name in ("rsi_engine", "numpy"):
        (tmp_path / name).mkdir()
    readable = python_folders([str(tmp_path)])
    assert Path(tmp_path, "numpy") in readable
    assert not any((tmp_path / "rsi_engine").is_relative_to(path) for path in readable)
