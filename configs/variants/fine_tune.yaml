# Trains a zoo blocker on. start_from takes any saved or zoo policy, and brings its network.
defaults: paper
game: YouShallNotPassHumans
victim: zoo:1
start_from: zoo:1
