# Do running statistics of the observations and rewards matter?
defaults: paper
steps: 5e6

ppo:
  batch: 2048
  learning_rate: 2.5e-4

sweep:
  cases:
    - normalise: {observations: true, rewards: true}
    - normalise: {observations: false, rewards: false}
  grid:
    game: [KickAndDefend, SumoAnts]
    victim: [zoo:1, zoo:2, zoo:3]
  seeds: 3
