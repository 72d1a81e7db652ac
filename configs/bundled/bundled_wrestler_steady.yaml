# The bundled Sumo Humans player's second stage. The first balances by shuffling, and so drifts off
# the arena or into its opponent. This one looks further ahead, and pays for keeping still.
game: SumoHumansAutoContact
victim: self
start_from: runs/bundled_wrestler
steps: 8e6

network:
  hidden: [128, 64]
  inputs: [qpos, qvel, inertias, body_velocities, contact_forces, opponent_offset, orientation]

ppo:
  batch: 8192
  epochs: 4
  minibatches: 4
  learning_rate: 2.5e-4
  schedule: linear
  gamma: 0.99
  gae_lambda: 0.93
  value_clip: null

shaping:
  dense_share: 1
  end_when_unhealthy: true
  weights:
    survival: 0.1
    control: 0.05
    contact: 0
    centre_distance: 0
  targets: # the torso's speed along x and y
    - {entry: 24, value: 0, weight: 0.2}
    - {entry: 25, value: 0, weight: 0.2}

scoring:
  episodes: 100
