"""Runs a worker in a Docker container. No other package uses the Docker SDK."""
