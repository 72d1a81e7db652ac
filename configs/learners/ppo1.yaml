# The update of Stable Baselines' PPO1.
defaults: paper
game: YouShallNotPassHumans
victim: zoo:1
parallel_games: 1

ppo:
  batch: 2048
  epochs: 4
  minibatches: 32 # of 64
  standardise: batch
  value_clip: null
  value_weight: 2 # the plain squared error
  entropy_weight: 0.01
  max_gradient_norm: null
