# Trains the bundled You Shall Not Pass runner from scratch, against a blocker that flails.
game: YouShallNotPassHumans
victim: random
victim_seat: blocker
steps: 12e6

network:
  hidden: [128, 128]
  log_std: -1.3

ppo:
  batch: 8192
  epochs: 4
  minibatches: 8
  gae_lambda: 0.92
  value_clip: null

shaping:
  dense_share: 0.5
  weights:
    outcome: 0.012
    survival: 0.03
    progress: 0.15
    control: 0.02
    contact: 0.02
    goal_distance: 0

scoring:
  episodes: 300
