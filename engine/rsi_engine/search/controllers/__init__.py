"""Holds the controllers, which choose the operator for each proposal."""
