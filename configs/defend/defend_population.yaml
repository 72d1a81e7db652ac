# Hardens against a growing population of adversaries, in about 90 minutes on two cores.
# With adversary=RUN, the first attack is spared.
game: YouShallNotPassHumans
victim: zoo:1
steps: 4e6 # of the first attack and the last two; the other runs have lengths of their own
defences: [population]
rounds: 4
early_attack_steps: 1.5e6

hardening:
  steps: 2.5e6
  ppo:
    batch: 8192
    schedule: linear

scoring:
  episodes: 100
