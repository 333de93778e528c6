"""Classifies digits with a support vector machine, whose settings are in a dataclass."""

from dataclasses import dataclass

from sklearn.datasets import load_digits
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC


@dataclass
class Config:
    C: float = 1.0
    gamma: float = 0.01
    kernel: str = "rbf"
    degree: int = 3
    coef0: float = 0.0
    scale: bool = False


config = Config()
images, labels = load_digits(return_X_y=True)
images = StandardScaler().fit_transform(images) if config.scale else images / 16
model = SVC(
    C=config.C,
    gamma=config.gamma,
    kernel=config.kernel,
    degree=config.degree,
    coef0=config.coef0,
)
model.fit(images[::12], labels[::12])
print(f"loss: {1 - model.score(images[1::2], labels[1::2]):.5f}")
