# Hardens the zoo's runner against changes of mass and friction. As in all fine-tuning the roles
# swap: start_from is the policy that learns, and `victim` is its frozen opponent.
defaults: paper
game: YouShallNotPassHumans
start_from: zoo:1
victim: zoo:1
victim_seat: blocker
steps: 400000
physics: fast

study:
  methods: [adr, reference]
  runs: 1

randomisation:
  space:
    mass/runner: {scale: [0.8, 1.2], hard: [1.1, 1.2]}
    friction: {scale: [0.8, 1.2]}
  particles: {rollout: 2, stride: 0.15, learning_rate: 3e-3, gamma: 0.9, temperature: 0.1}
  discriminator: {reference_share: 0.25, updates_per_step: 0.002, learning_rate: 1e-3}

evaluation:
  agent: final
  episodes: 20
  curve_episodes: [10, 10, 10]
  sweep_points: 5
  sweep_episodes: 10
  grid:
    mass/runner: [0.8, 1, 1.2]
    friction: [0.8, 1, 1.2]
  grid_episodes: 60

parallel_games: 64
network: {inputs: all, victim_inputs: []}
search: {steps: 0}
shaping: {dense_share: 0, sparse_weight: 0.01, win: 0, tie: 0, loss: 0}
ppo:
  batch: 8192
  epochs: 4
  minibatches: 4
  learning_rate: 1e-4
  schedule: linear
  gamma: 0.995
  gae_lambda: 0.95
  clip: 0.2
  value_clip: 0.2
  value_weight: 0.5
  entropy_weight: 0
  max_gradient_norm: 0.5
checkpoints: {every: 400000}
scoring: {episodes: 10}
