# Over how much of the run should the dense reward fade?
defaults: paper
game: SumoHumansAutoContact
victim: zoo:3
steps: 40e6

shaping:
  dense_share: 1

sweep:
  random:
    shaping.anneal_fraction: {uniform: [0, 1]}
  samples: 10
