"""`python -m rsi_engine RUN`: the detached engine that `launch` starts."""

import gc
import sys
from pathlib import Path

gc.disable()  # Imports make no garbage, and looking for it delays the first score.
from rsi_engine.runner.process import main  # noqa: E402

gc.freeze()
gc.enable()
sys.exit(main(Path(sys.argv[1])))
