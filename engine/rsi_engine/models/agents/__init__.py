"""Runs a coding agent on a copy of the files, and reads what it reports."""
