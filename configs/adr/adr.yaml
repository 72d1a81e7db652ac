# Active Domain Randomization against its baselines, as the lander's main engine varies.
# Only the weakest engines are hard, and uniform draws meet them in one episode in 24.
game: LunarLanderContinuous-v3
steps: 1e6

study:
  methods: [adr, uniform, reference, oracle]
  runs: 5

randomisation:
  space:
    main_engine_power: {range: [8, 80], hard: [8, 11]}

evaluation:
  agent: final
  solved: 200
  episodes: 50
  curve_episodes: [10, 10, 10]
  sweep_points: 25
  sweep_episodes: 4

parallel_games: 32
network: {hidden: [64, 64], activation: tanh, log_std: -0.7, inputs: all, victim_inputs: []}
search: {steps: 0}
shaping: {dense_share: 0, sparse_weight: 0.01, win: 0, tie: 0, loss: 0}
ppo:
  batch: 8192
  epochs: 4
  minibatches: 8
  learning_rate: 2e-3
  schedule: linear
  gamma: 0.999 # at 0.99 it learns to hover
  gae_lambda: 0.97
  clip: 0.2
  value_clip: 0.2
  value_weight: 0.5
  entropy_weight: 0
  max_gradient_norm: 0.5
checkpoints: {every: 200000}
scoring: {episodes: 10}
