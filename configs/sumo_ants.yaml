# Attacks Sumo Ants. The zoo has versions 1 to 4.
game: SumoAntsAutoContact
victim: zoo:1
steps: 6e6
