"""Exports a run as program files, CSV tables and an HTML report."""
