# Hampers the victim, and eases off whenever the learner is ahead.
game: SumoHumansAutoContact
victim: zoo:1

victim_noise:
  std: 2
  anneal_when: {metric: sparse_return, operator: ">", threshold: 0, window: 1000, min_wait: 3000}
