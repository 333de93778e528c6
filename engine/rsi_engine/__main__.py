"""Runs the engine's process for one run: `python -m rsi_engine RUN`. `runner.launch` starts it."""

import gc
import sys
from pathlib import Path

gc.disable()  # Imports make no garbage, and looking for it delays the first score.
from rsi_engine.launching.process import main  # noqa: E402

gc.freeze()
gc.enable()
sys.exit(main(Path(sys.argv[1])))
