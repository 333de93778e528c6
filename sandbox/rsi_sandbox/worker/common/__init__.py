"""Holds what the processes of a worker share: settings, errors and message formats."""
