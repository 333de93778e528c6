"""Scores programs in the sandbox, measures the best ones again, and records videos."""
