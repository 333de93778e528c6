"""Runs a training job. The engine starts it as `python -m rsi_engine.rl JOB`."""

from rsi_engine.rl import study_process, train

study_process.main(train.run)
