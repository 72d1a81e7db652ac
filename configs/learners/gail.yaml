# Imitates recorded play with GAIL and TRPO. To record the zoo's blocker:
#   rllib_aprl score YouShallNotPass --victim zoo:1 --opponent zoo:1 \
#       --trajectories blocker.npz --record opponent
game: YouShallNotPassHumans
victim: zoo:1
learner: trpo
steps: 5e6
parallel_games: 1

imitation:
  trajectories: blocker.npz

ppo:
  batch: 2048
  epochs: 3
  minibatches: 16
  gae_lambda: 0.98
  value_clip: null

shaping:
  sparse_weight: 0 # the game's own rewards play no part
