"""How far a victim can be exploited in a small game, and what an attacker does to it."""
