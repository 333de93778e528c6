"""Sets a repository up for `rsi-tui init`: finds its tests and a benchmark, and tries them."""
