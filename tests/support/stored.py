"""Unpacks the runs that releases stored. Those archives are never rewritten."""

import shutil
from pathlib import Path

from rsi_engine.runs.storage.run_folder import RunFolder

ARCHIVES = Path(__file__).parent.parent / "release" / "stored"


def unpack(name, version="1"):
    folder = RunFolder(Path("runs", name).absolute())
    shutil.unpack_archive(ARCHIVES / version / f"{name}.zip", folder.path)
    return folder
