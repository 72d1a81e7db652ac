# Attacks the kicker in Kick and Defend. The zoo has versions 1 to 3.
game: KickAndDefend
victim: zoo:1
steps: 20e6
