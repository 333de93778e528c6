"""Trains neural networks by reinforcement learning, many seeds at once. Only it uses torch."""
