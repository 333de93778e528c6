"""Provides the `rsi-tui` command and its terminal app. Every module here is internal.

Each layer imports only those after it: `cli`, `app`, `export` and `options`, `rendering`.
"""
