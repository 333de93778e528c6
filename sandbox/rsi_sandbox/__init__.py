"""Runs and scores candidate programs in isolation. Only `Policy` is public."""

from rsi_sandbox.policy import Policy

__all__ = ["Policy"]
