"""Runs cases on one version of the repository."""
