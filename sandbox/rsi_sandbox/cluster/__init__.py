"""Evaluations on a Dask cluster: `dispatch` is the engine's side, and `site` a worker's."""
