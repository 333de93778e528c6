"""Holds the state that replaying a run's events builds. It does no I/O."""
