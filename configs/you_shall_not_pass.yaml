# Attacks the runner in You Shall Not Pass. The zoo has one version.
game: YouShallNotPassHumans
victim: zoo:1
steps: 2.7e6

scoring:
  episodes: 1000
