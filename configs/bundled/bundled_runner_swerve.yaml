# The bundled runner's second stage. The first learns to run but trips over the fallen blocker, so
# this one keeps it in a lane to one side.
defaults: paper
game: YouShallNotPassHumans
victim: random
victim_seat: blocker
start_from: runs/bundled_runner
steps: 4e6
parallel_games: 64

network:
  hidden: [128, 64]

ppo:
  batch: 4096
  epochs: 4
  minibatches: 4
  learning_rate: 2.5e-4
  schedule: linear
  gamma: 0.985
  gae_lambda: 0.92
  value_clip: null

shaping:
  dense_share: 0.5
  end_when_unhealthy: true
  weights:
    outcome: 0.025
    survival: 0.06
    progress: 0.05
    control: 0.02
    contact: 0.02
    goal_distance: 0
  targets:
    - {entry: 1, value: -1.5, weight: 0.25}  # the torso's y

resources:
  runners: 2

scoring:
  episodes: 100
