"""Holds the lab that trains the DQN controller and compares it with the others."""
