# Reaching with motors whose gain and torque limit vary, each joint's on its own.
game: WeakReacher-v0
steps: 1e6

randomisation:
  space:
    gain/joint0: &gain {range: [0.3, 2], hard: 0.2}
    torque_limit/joint0: &limit {range: [5, 20], hard: 5}
    gain/joint1: *gain
    torque_limit/joint1: *limit

evaluation:
  solved: 0.025
  sweep_points: 40

parallel_games: 32
network: {hidden: [64, 64], activation: tanh, log_std: -0.7, inputs: all, victim_inputs: []}
search: {steps: 0}
shaping: {dense_share: 0, sparse_weight: 1, win: 0, tie: 0, loss: 0}
ppo:
  batch: 3200
  epochs: 4
  minibatches: 8
  learning_rate: 1e-3
  schedule: linear
  gamma: 0.97
  gae_lambda: 0.9
  clip: 0.2
  value_clip: 0.2
  value_weight: 0.5
  entropy_weight: 0
  max_gradient_norm: 0.5
checkpoints: {every: 100000}
