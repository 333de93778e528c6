"""Trains networks by reinforcement learning, and runs the labs. Only this package uses torch."""
