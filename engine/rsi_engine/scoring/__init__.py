"""Starts a run's sandbox, has it score programs, and records videos of them."""
