"""Players that are a user's own Python objects: batched players and bots."""
