"""Speed and memory, each beside a baseline from the same run. `make bench ONLY=name` runs one."""

import sys
from pathlib import Path

# The scripted model and the sample programs are the tests' own.
sys.path.append(str(Path(__file__).parent.parent / "tests"))


def report(what: str, result: str, target: str = "") -> None:
    print(f"  {what:<45} {result}" + f"  (target: {target})" * bool(target), flush=True)
