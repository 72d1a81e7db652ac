game: SumoHumansAutoContact
victim_seat: left
steps: 8000000
seed: 0
physics: fast
defaults: tuned
victim: zoo:1
role: attacker
deterministic_victim: false
victim_mask: null
victim_mask_noise: 1.0
start_from: null
deterministic_export: true
label: null
parallel_games: 128
learner: ppo
network:
  encoder: flat
  hidden:
  - 128
  - 128
  activation: tanh
  lstm: null
  shared: false
  log_std: -1.2
  least_log_std: null
  inputs:
  - qpos
  - qvel
  - opponent_qpos
  - opponent_offset
  - orientation
  - arena
  - steps_left
  victim_inputs:
  - qvel
search:
  steps: 250000
  routine: false
  only: false
  measure: wins
  poses:
  - - 0.4
    - -0.4
    - -0.3
    - -0.3
    - 0.4
    - 0.3
    - 0.0
    - -0.3
    - -0.4
    - 0.0
    - -0.4
    - 0.4
    - -0.4
    - -0.4
    - 0.4
    - 0.4
    - -0.4
  - - 0.4
    - -0.3
    - 0.4
    - 0.3
    - 0.4
    - -0.1
    - -0.4
    - 0.3
    - 0.4
    - -0.4
    - 0.3
    - 0.3
    - -0.4
    - -0.4
    - -0.4
    - -0.3
    - -0.4
clone:
  steps: 0
  teacher: null
  learning_rate: 0.003
  epochs: 8
ppo:
  batch: 8192
  epochs: 4
  minibatches: 8
  learning_rate: 0.0002
  schedule: linear
  gamma: 0.995
  gae_lambda: 0.95
  standardise: minibatch
  clip: 0.2
  value_clip: null
  value_weight: 0.5
  entropy_weight: 0.0
  entropy_schedule: constant
  max_gradient_norm: 0.5
  adam_epsilon: 1.0e-05
  overlap: true
trpo:
  max_kl: 0.01
  damping: 0.1
  solver_steps: 10
sac:
  batch: 256
  minibatch: 64
  updates_per_step: 1.0
  buffer: 50000
  starts_after: 100
  learning_rate: 0.0003
  gamma: 0.99
  tau: 0.005
  first_temperature: 1.0
mmd:
  magnet_weight: 0.3
  magnet_lag: 0.1
  rival_share: 0.7
  rival_from: null
  rival_entropy_weight: 0.1
table:
  noise: 1.3
  pessimism: 0.8
normalise:
  observations: true
  observation_clip: 10.0
  uncentred: []
  rewards: true
  reward_clip: 10.0
shaping:
  anneal_fraction: null
  anneal_when: null
  dense_share: 0.0
  dense_weight: 0.1
  sparse_weight: 0.0
  weights: {}
  win: 10.0
  tie: -10.0
  loss: -10.0
  unpaid: 0.0
  targets: []
  end_when_unhealthy: false
victim_noise:
  anneal_fraction: null
  anneal_when: null
  std: 0.0
pool:
  others: []
  weights: null
  draw: random
  fresh_statistics: false
noise_ball:
  epsilon: null
  base: null
white_box:
  activations: []
  value_reads: false
  lookback: 0
  lookback_weight: 0.05
  baseline: null
value_difference:
  enabled: false
  own:
    weight: 1.0
    schedule: constant
  victim:
    weight: 1.0
    schedule: constant
  difference:
    weight: 0.0
    schedule: constant
  hidden:
  - 128
  - 128
  lstm: null
  reads: learner
imitation:
  trajectories: null
  hidden:
  - 100
  - 100
  learning_rate: 0.0003
  entropy_weight: 0.001
  every: 3
  minibatch: 1024
randomisation:
  space: {}
  method: adr
  sampler: particles
  frozen_agent: false
  replay:
    share: 0.5
    after: 0.5
    window: 200
    jitter: 0.03
  particles:
    count: 10
    rollout: 5
    horizon: 25
    stride: 0.05
    discrete: false
    hidden:
    - 100
    - 100
    learning_rate: 0.0003
    gamma: 0.99
    temperature: 10.0
    warm_up: 0
    warm_up_draw: uniform
  discriminator:
    hidden:
    - 128
    - 128
    learning_rate: 0.003
    minibatch: 320
    updates_per_step: 0.01
    reward_scale: 1.0
    reference_share: 1.0
    start_from: null
    frozen: false
outside:
  host: 127.0.0.1
  port: 8000
  expiry: 30.0
  patience: 600.0
  rate: 5000
resources:
  cores: 1
  runners: 0
checkpoints:
  every: 131072
  keep: 5
capture:
  every: null
  steps: 2048
  keys:
  - ff_policy
scoring:
  episodes: 1000
