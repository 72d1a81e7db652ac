# Learns from the game's dense terms first, and fades them out over a quarter of the run.
defaults: paper
game: SumoHumansAutoContact
victim: zoo:1
steps: 40e6

shaping:
  dense_share: 1
  anneal_fraction: 0.25
