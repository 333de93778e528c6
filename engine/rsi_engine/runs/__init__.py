"""Defines what a run is: its events, the state that they build, and how both are stored."""
