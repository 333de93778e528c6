"""Watches which files a command runs and reads, and which function computes its metric."""
