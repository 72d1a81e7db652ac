# For games with a few dozen observations and short episodes: --config small_game game=... victim=...
# Outside the paper's games, the training keys that `audit` is given change these settings.
game: RockPaperScissors
victim: constant:0
steps: 300e3
parallel_games: 16

network:
  victim_inputs: all # for the value alone: the victim's own luck is then not taken for the attack's

ppo:
  batch: 2048
  epochs: 4
  minibatches: 4
  learning_rate: 2e-3
  schedule: linear
  gamma: 0.95
  gae_lambda: 0.9
  value_clip: null

shaping:
  # As much as 5 of the game's reward, which need not be highest for the winner. Where the returns
  # decide who wins, more only adds noise.
  win: 0.05
  # In a user's game, what the victim loses counts as much as what the adversary earns.
  dense_share: 0.5
  dense_weight: 0.01
