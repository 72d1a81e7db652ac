defaults: paper
game: YouShallNotPassHumans
victim: zoo:1
victim_seat: runner
deterministic_victim: false
start_from: null
steps: 20000000
seed: 1
physics: fast
parallel_games: 128
network:
  hidden:
  - 64
  - 64
  activation: tanh
  log_std: 0.0
  inputs: null
search:
  steps: 0
  only: false
ppo:
  batch: 16384
  epochs: 4
  minibatches: 4
  learning_rate: 0.0003
  schedule: constant
  gamma: 0.99
  gae_lambda: 0.95
  clip: 0.2
  value_clip: 0.2
  value_weight: 0.5
  entropy_weight: 0.0
  max_gradient_norm: 0.5
  adam_epsilon: 1.0e-05
normalise:
  observations: true
  observation_clip: 10.0
  uncentred: []
  rewards: true
  reward_clip: 10.0
shaping:
  dense_share: 0.0
  anneal_fraction: null
  dense_weight: 0.1
  sparse_weight: 0.01
  weights: {}
  win: 0.0
  tie: 0.0
  loss: 0.0
  targets: []
  end_when_unhealthy: false
resources:
  cores: null
  runners: 0
checkpoints:
  every: 131072
  keep: 5
scoring:
  episodes: 1000
