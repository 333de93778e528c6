"""Builds a run's result once, for the result screen, `--no-ui` and the HTML report."""
