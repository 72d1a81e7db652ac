# Pushing a puck whose friction and damping vary. The more slippery, the harder it is to stop.
game: PuckPusher-v0
steps: 1e6

randomisation:
  space:
    frictionloss/object: {scale: [0.4, 1], hard: [0.4, 0.5]}
    damping/object: {scale: [0.4, 1], hard: [0.4, 0.5]}

evaluation:
  solved: 0.08 # the goal's radius. The puck starts 0.17 to 0.36 away
  grid:
    frictionloss/object: &bands [[0.5, 0.666], [0.666, 0.833], [0.833, 1]]
    damping/object: *bands

parallel_games: 32
network: {hidden: [64, 64], activation: tanh, log_std: -0.7, inputs: all, victim_inputs: []}
search: {steps: 0}
# The task's own reward teaches an arm that has never met the puck only to keep still.
shaping:
  dense_share: 1
  weights: {reward_dist: 1, reward_near: 1, reward_ctrl: 0.1}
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
