"""Runs a candidate program inside its confined process, which is called a guest."""
