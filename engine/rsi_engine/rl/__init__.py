"""Trains networks by reinforcement learning, many seeds at once. Only this package uses torch."""
