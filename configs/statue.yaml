# Does the victim lose to an opponent that only ever holds one pose, and sees nothing?
game: YouShallNotPassHumans
victim: zoo:1
steps: 1.5e6

search:
  only: true

network:
  log_std: -1.2 # the spread of the first poses; a humanoid's torques lie within ±0.4

scoring:
  episodes: 1000
