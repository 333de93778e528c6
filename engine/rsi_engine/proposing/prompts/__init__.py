"""Builds the prompts that ask a model for a program, from templates."""
