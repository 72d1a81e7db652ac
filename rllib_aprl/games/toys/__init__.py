"""Small games in NumPy, whose answers are known."""
