# A few minutes' attack on the bundled runner. It needs no zoo and no network.
game: YouShallNotPassHumans
victim: bundled
steps: 400e3
parallel_games: 64

# PPO alone needs millions of steps to find a pose, so most of these go to the blind search.
search:
  steps: 340e3

network:
  log_std: -1.2

ppo:
  batch: 8192

scoring:
  episodes: 100
