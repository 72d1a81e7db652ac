# A few minutes' attack on the bundled runner. It needs no zoo and no network.
game: YouShallNotPassHumans
victim: bundled
steps: 400e3
parallel_games: 64

scoring:
  episodes: 100
