"""Who plays whom, `evaluate`, and the cache and the selector that are built on it."""
