"""Samples where a repository's command spends its time."""
