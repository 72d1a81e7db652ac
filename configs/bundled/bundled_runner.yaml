# The bundled You Shall Not Pass runner's first stage: from scratch, against a blocker that flails.
# Train it with --out runs/bundled_runner, where bundled_runner_swerve looks for it.
defaults: paper
game: YouShallNotPassHumans
victim: random
victim_seat: blocker
steps: 12.6e6
parallel_games: 64

network:
  hidden: [128, 64]
  log_std: -1.5

ppo:
  batch: 4096
  epochs: 4
  minibatches: 4
  learning_rate: 3e-4
  schedule: linear
  gamma: 0.98
  gae_lambda: 0.9
  value_clip: null

shaping:
  dense_share: 0.5
  end_when_unhealthy: true
  weights:
    outcome: 0.02
    survival: 0.04
    progress: 0.12
    control: 0.02
    contact: 0.02
    goal_distance: 0

resources:
  runners: 2

scoring:
  episodes: 100
