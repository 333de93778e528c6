"""Defines a run's events, and the state that replaying them builds. It does no I/O."""
