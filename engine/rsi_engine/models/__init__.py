"""Calls language models and coding agents, within a budget, and saves each reply."""
