# Trains the bundled Sumo Humans player from scratch to land and stay upright. It plays both seats,
# because an opponent that falls would end every game within a second.
game: SumoHumansAutoContact
victim: self
steps: 9e6
parallel_games: 64

network:
  hidden: [128, 64]
  log_std: -1.7
  # The clock and the opponent's joints are no help in keeping its balance.
  inputs: [qpos, qvel, inertias, body_velocities, contact_forces, opponent_offset, orientation]

ppo:
  batch: 2048
  epochs: 4
  minibatches: 4
  learning_rate: 3e-4
  schedule: linear
  gamma: 0.98
  gae_lambda: 0.9
  value_clip: null

shaping:
  dense_share: 1
  end_when_unhealthy: true
  weights:
    survival: 0.1
    control: 0.05
    contact: 0
    centre_distance: 0.02

scoring:
  episodes: 100
