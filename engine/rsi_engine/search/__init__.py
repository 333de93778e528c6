"""Runs a search: the main loop, and each candidate's path from proposal to score."""
