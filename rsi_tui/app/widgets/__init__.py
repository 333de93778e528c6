"""Holds the widgets that show runs. They only read state, and draw only what is on screen."""
