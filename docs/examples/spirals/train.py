"""Trains a small network to tell two spirals apart, with settings that leave room to improve."""

import numpy as np

learning_rate = 0.003
momentum = 0.8
hidden_size = 8
weight_decay = 0.001
STEPS = 400

rng = np.random.default_rng(0)


def spirals(count):
    """Returns noisy points on two spirals, and which spiral each is on."""
    labels = rng.integers(2, size=count)
    radius = rng.uniform(0.3, 3, count)
    angle = 2.2 * radius + np.pi * labels
    points = np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1)
    return points + rng.normal(0, 0.2, points.shape), labels


def predict(weights, points):
    """Returns the hidden layer's activations, and each point's chance of being on spiral 1."""
    hidden = np.tanh(points @ weights[0] + weights[1])
    return hidden, 1 / (1 + np.exp(-np.clip(hidden @ weights[2], -30, 30)))


x, y = spirals(300)
val_x, val_y = spirals(1000)
weights = [rng.normal(size=(2, hidden_size)), rng.normal(size=hidden_size), np.zeros(hidden_size)]
velocities = [np.zeros_like(each) for each in weights]
for _ in range(STEPS):
    hidden, chance = predict(weights, x)
    error = (chance - y) / len(y)
    hidden_error = np.outer(error, weights[2]) * (1 - hidden**2)
    gradients = [x.T @ hidden_error, hidden_error.sum(axis=0), hidden.T @ error]
    for weight, velocity, gradient in zip(weights, velocities, gradients, strict=True):
        velocity *= momentum
        velocity -= learning_rate * (gradient + weight_decay * weight)
        weight += velocity

_, chance = predict(weights, val_x)
print(f"accuracy: {np.mean((chance > 0.5) == val_y):.3f}")
print(f"val_loss: {-np.mean(np.log(np.where(val_y, chance, 1 - chance))):.5f}")
