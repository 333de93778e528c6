"""Holds the experiments that `rsi-tui lab` runs."""
