"""Implements DQN, PPO and the policy gradients, for many learners at once."""
