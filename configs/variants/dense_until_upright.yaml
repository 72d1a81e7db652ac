# Fades the dense terms out only as the learner manages to stay in the game.
defaults: paper
game: SumoHumansAutoContact
victim: zoo:1

shaping:
  dense_share: 1
  anneal_when: {metric: length, operator: ">", threshold: 100, window: 100, min_wait: 100}
