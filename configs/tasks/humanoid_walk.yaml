# Gymnasium's humanoid, on its four dense terms.
game: Humanoid-v5
parallel_games: 8

shaping:
  dense_share: 1
  dense_weight: 0.1
