"""Writes requests and reads replies, in each of the APIs that providers speak."""
