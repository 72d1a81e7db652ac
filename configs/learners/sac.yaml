# RLlib's SAC. It makes an update per step, so a step costs far more than with PPO.
game: YouShallNotPassHumans
learner: sac
steps: 1e6
parallel_games: 1

network:
  activation: relu
