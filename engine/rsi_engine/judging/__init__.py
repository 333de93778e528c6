"""Decides whether a program is better than the start, and picks and trims the winner."""
