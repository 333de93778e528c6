"""Predicts the progress of diabetes with boosted trees, whose settings are in a YAML file."""

from pathlib import Path

import yaml
from sklearn.datasets import load_diabetes
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.metrics import root_mean_squared_error

config = yaml.safe_load(Path("boosting.yaml").read_text())
x, y = load_diabetes(return_X_y=True)
model = GradientBoostingRegressor(n_estimators=20, random_state=0, **config["model"])
model.fit(x[:220], y[:220])
print(f"loss: {root_mean_squared_error(y[220:], model.predict(x[220:])):.5f}")
