"""Callbacks, each of which adds one thing to an attack."""
