# White-box: pays for moving the victim's activations from where a zoo blocker would leave them.
game: YouShallNotPassHumans
victim: zoo:1
deterministic_victim: true

white_box:
  activations: [ff_policy]
  lookback: 1 # each shadow game costs as much again as the real one
  lookback_weight: 0.05
