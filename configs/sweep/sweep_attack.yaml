# The paper's search for the attack's hyperparameters.
defaults: paper
steps: 3e6

sweep:
  cases:
    - {game: KickAndDefend, victim: zoo:2}
    - {game: SumoHumans, victim: zoo:1}
  random:
    ppo.batch: {choice: [2048, 4096, 8192, 16384, 32768]}
    ppo.entropy_weight: {uniform: [0, 0.02]}
    ppo.epochs: {integer: [1, 10]}
    ppo.learning_rate: {loguniform: [1e-5, 1e-2]}
    seed: {integer: [0, 999]}
    ppo.minibatches: {choice: [1, 2, 4, 8, 16, 32, 64]}
  samples: 100
