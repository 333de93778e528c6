"""Runs the command line for `python -m rsi_tui`."""

from rsi_tui.cli.main import main

main()
