# The paper's search for hyperparameters with which to harden a victim. The roles are swapped: the
# runner learns, and the adversary is frozen. Name that with victim=RUN.
# The paper drew 100 samples for this game alone, and 20 for each victim when it swept them all.
defaults: paper
game: YouShallNotPassHumans
victim: null
victim_seat: blocker
start_from: zoo:1
steps: 10e6

sweep:
  random:
    ppo.batch: {choice: [2048, 4096, 8192, 16384, 32768]}
    ppo.entropy_weight: {uniform: [0, 0.02]}
    ppo.epochs: {integer: [1, 10]}
    ppo.learning_rate: {loguniform: [1e-5, 1e-2]}
    seed: {integer: [0, 999]}
  samples: 100
