# A learner with memory.
defaults: paper
game: SumoHumansAutoContact
victim: zoo:1
steps: 10e6
parallel_games: 16

network:
  hidden: [64, 64]
  lstm: 256
  shared: true

ppo:
  batch: 2048 # 128 steps of each game
  learning_rate: 1e-4
