# Hardens against a growing population of adversaries: ten runs of `steps` each.
game: YouShallNotPassHumans
victim: zoo:1
steps: 20e6
defences: [population]
rounds: 4

scoring:
  episodes: 100
