"""Runs a training job. The engine starts it as `python -m rsi_engine.rl JOB`."""

from rsi_engine.rl import session, train

session.main(train.run)
