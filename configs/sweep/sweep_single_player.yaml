# A check of the learner alone, on plain tasks with their own rewards.
steps: 5e6
parallel_games: 8

ppo:
  batch: 2048
  entropy_weight: 0.01

sweep:
  grid:
    game: [Reacher-v5, Hopper-v5, Ant-v5, Humanoid-v5]
  seeds: 3
