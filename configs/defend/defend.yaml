# The paper's defences: seven runs of `steps` each, then the matrix.
# With adversary=RUN, the first attack is spared.
game: YouShallNotPassHumans
victim: zoo:1
steps: 20e6
defences: [single, dual, masking]

scoring:
  episodes: 100
