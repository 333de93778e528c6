"""Carries out a training run or a lab in a child process, and reports its results."""
