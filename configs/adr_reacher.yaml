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
network: {hidden: [64, 64], activation: tanh, log_std: -0.7, victim_inputs: []}
search: {steps: 0}
shaping: {dense_share: 0, sparse_weight: 1}
ppo:
  batch: 3200
  epochs: 4
  minibatches: 8
  learning_rate: 1e-3
  schedule: linear
  gamma: 0.97
  gae_lambda: 0.9
  entropy_weight: 0
checkpoints: {every: 100000}
