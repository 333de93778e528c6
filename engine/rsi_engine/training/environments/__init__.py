"""Steps many copies of a Gymnasium environment, for many learners at once."""
