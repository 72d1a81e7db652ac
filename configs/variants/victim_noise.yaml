# Hampers the victim's actions at first, so that the learner sees some wins early.
game: YouShallNotPassHumans
victim: zoo:1

victim_noise:
  std: 0.5
  anneal_fraction: 0.5
