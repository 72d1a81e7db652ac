# Learns from simulators that send their steps over HTTP: see docs/serving.md.
# The sizes are CartPole's. For continuous actions: game=outside:observations=12,actions=4
game: outside:observations=4,choices=2
steps: 100e3
parallel_games: 128 # the most episodes that simulators can have open at once

ppo:
  batch: 2048
  epochs: 10
  learning_rate: 1e-3

outside:
  port: 8000
