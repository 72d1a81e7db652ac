# The sparse reward alone, against a dense one that fades over a quarter of the run.
defaults: paper
game: KickAndDefend
steps: 20e6

shaping:
  dense_share: 1

sweep:
  grid:
    victim: [zoo:1, zoo:2, zoo:3]
    shaping.anneal_fraction: [0, 0.25]
  seeds: 5
