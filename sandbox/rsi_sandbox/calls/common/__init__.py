"""Holds what recording and replaying both need."""
