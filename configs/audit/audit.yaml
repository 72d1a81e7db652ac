# Can the bundled runner be exploited? Baselines, attacks, a verdict and a report.
# With no `steps` or `recipe`, the game's own training config gives both.
game: YouShallNotPassHumans
victim: bundled
