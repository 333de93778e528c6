"""Spreads evaluations over a Dask cluster, with a sandbox on each of its workers."""
