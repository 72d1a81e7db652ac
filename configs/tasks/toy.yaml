# Beats a player who always shows rock, in seconds.
# Also: game=MatchingPennies, or game=CrowdedLine victim=random
game: RockPaperScissors
victim: constant:0
steps: 50e3
parallel_games: 16

ppo:
  batch: 3200
  learning_rate: 3e-3
  gamma: 0.9
