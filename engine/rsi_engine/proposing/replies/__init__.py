"""Reads the edits in a model's reply, in whichever form the model gave them."""
