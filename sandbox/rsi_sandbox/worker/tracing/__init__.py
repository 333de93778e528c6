"""Finds out what a repository's command runs, reads and caches, by running it under watch."""
