# The attack of Guo et al. (ICML 2021): raise the learner's value and lower the victim's.
# They used the plain Sumo games, with zoo:3 among humans, and shaping.unpaid=-10 among ants.
defaults: paper
game: YouShallNotPassHumans
victim: zoo:1
deterministic_victim: true

value_difference:
  enabled: true

ppo:
  schedule: linear
  value_weight: 0.2
