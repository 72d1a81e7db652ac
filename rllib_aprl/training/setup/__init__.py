"""From a config to a checked attack, before Ray starts."""
