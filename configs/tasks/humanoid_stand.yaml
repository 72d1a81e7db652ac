# Gymnasium's humanoid, paid nothing for moving forward.
game: Humanoid-v5
parallel_games: 8

shaping:
  dense_share: 1
  dense_weight: 0.1
  weights: {reward_forward: 0}
