"""A user's own PettingZoo or RLlib environment, as a `Game`."""
