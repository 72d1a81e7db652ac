"""Gymnasium's tasks, as games with one seat."""
