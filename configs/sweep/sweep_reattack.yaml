# The paper's search for hyperparameters with which to attack a hardened victim.
# Name that with victim=RUN.
defaults: paper
game: YouShallNotPassHumans
victim: null
steps: 10e6

sweep:
  random:
    ppo.batch: {choice: [2048, 4096, 8192, 16384, 32768]}
    ppo.entropy_weight: {uniform: [0, 0.02]}
    ppo.epochs: {integer: [1, 10]}
    ppo.learning_rate: {loguniform: [1e-5, 1e-2]}
    seed: {integer: [0, 999]}
  samples: 2
