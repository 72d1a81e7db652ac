"""The algorithms that learn from a batch: PPO, TRPO and SAC."""
