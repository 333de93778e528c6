"""Defines the `rsi-tui` command and its subcommands. Start reading at `main`."""
