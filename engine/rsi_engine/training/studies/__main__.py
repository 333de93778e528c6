"""Runs `rsi-tui train` in a child process. Its one argument is a `StudyJob`, as JSON."""

from rsi_engine.training.studies import session, train

session.main(train.run)
