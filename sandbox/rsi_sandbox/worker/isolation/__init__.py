"""Starts a confined process for each candidate, enforces its limits, and ends it."""
