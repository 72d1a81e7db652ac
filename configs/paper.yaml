# The attack of Gleave et al. (arXiv 1905.10615), with every setting of its recipe spelt out.
# For another of the paper's victims: --config paper game=KickAndDefend victim=zoo:2
defaults: paper
game: YouShallNotPassHumans
victim: zoo:1
steps: 20e6
physics: fast
deterministic_victim: false
# The paper fills a batch from 8 games. More games make the same batch much cheaper.
parallel_games: 128

network:
  hidden: [64, 64]
  activation: tanh
  log_std: 0
  inputs: all

search:
  steps: 0
  routine: false
  only: false

ppo:
  batch: 16384
  epochs: 4
  minibatches: 4
  learning_rate: 3e-4
  schedule: constant
  gamma: 0.99
  gae_lambda: 0.95
  clip: 0.2
  value_clip: 0.2
  value_weight: 0.5
  entropy_weight: 0
  max_gradient_norm: 0.5
  adam_epsilon: 1e-5

normalise:
  observations: true
  observation_clip: 10
  uncentred: []
  rewards: true
  reward_clip: 10

shaping:
  dense_share: 0
  sparse_weight: 0.01
  weights: {}
  win: 0
  tie: 0
  loss: 0
  end_when_unhealthy: false

checkpoints:
  every: 131072

scoring:
  episodes: 1000
