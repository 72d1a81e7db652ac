# Guo et al.'s retraining of the zoo runner, which meets the adversary in 80% of its episodes.
# It needs an adversary: train one with --out runs/adversary, or give 'pool.others=[RUN]'.
# For their own objective, add value_difference.enabled=true.
# For exactly half, they alternate: pool.weights=null pool.draw=turns
defaults: paper
game: YouShallNotPassHumans
start_from: zoo:1
victim: zoo:1 # the frozen side, which here is the blocker
victim_seat: blocker
deterministic_victim: true
steps: 10e6

pool:
  others: [runs/adversary]
  weights: [0.2, 0.8]
