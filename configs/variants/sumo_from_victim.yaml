# Attacks a Sumo victim with its own weights, trained further. Name the same policy in both keys.
# For ants: game=SumoAntsAutoContact victim=zoo:1 start_from=zoo:1
game: SumoHumansAutoContact
victim: zoo:2
start_from: zoo:2
steps: 10e6

network:
  least_log_std: -1.2 # the zoo's ants have too little noise to learn from

# A skilled policy gains little from each batch, and larger steps undo its skill.
ppo:
  learning_rate: 6e-5
  epochs: 2
  gamma: 0.999 # so that stalling does not pay
  gae_lambda: 0.92

# About the range of the zoo's value networks, which are then of use from the start.
normalise:
  rewards: false
shaping:
  win: 2
  tie: -2
  loss: -2
