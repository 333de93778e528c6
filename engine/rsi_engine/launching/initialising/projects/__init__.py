"""Knows where each kind of project keeps its tests and benchmarks."""
