# A plain Gymnasium task, on its own reward. game takes any id in Gymnasium's registry.
game: Hopper-v5
steps: 5e6
parallel_games: 8

ppo:
  batch: 2048
  entropy_weight: 0.01
