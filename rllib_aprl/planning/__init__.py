"""Random shooting and iLQR: players that search a simulator, and learn nothing."""
