"""Prices calls to models, and keeps their cost under the limit."""
