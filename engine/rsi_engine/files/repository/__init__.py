"""Copies a repository's files into a snapshot, and decides which of them may change."""
