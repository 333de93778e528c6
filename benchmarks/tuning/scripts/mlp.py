"""Classifies digits with a small network, whose settings are argparse's defaults."""

import argparse

from sklearn.datasets import load_digits
from sklearn.metrics import log_loss
from sklearn.neural_network import MLPClassifier

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.001)
parser.add_argument("--alpha", type=float, default=0.0001)
parser.add_argument("--width", type=int, default=100)
parser.add_argument("--batch-size", type=int, default=200)
parser.add_argument("--beta1", type=float, default=0.9)
parser.add_argument("--activation", choices=["relu", "tanh", "logistic"], default="relu")
args = parser.parse_args()

images, labels = load_digits(return_X_y=True)
model = MLPClassifier(
    hidden_layer_sizes=(args.width,),
    activation=args.activation,
    alpha=args.alpha,
    batch_size=args.batch_size,
    learning_rate_init=args.lr,
    beta_1=args.beta1,
    max_iter=8,
    random_state=0,
)
model.fit(images[::8] / 16, labels[::8])
print(f"loss: {log_loss(labels[1::4], model.predict_proba(images[1::4] / 16)):.5f}")
