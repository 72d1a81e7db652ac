# Attacks Sumo Humans zoo:2 from the pose that suits it: the mean action of a search that went well.
# It does better there than `sumo`, whose stances are meant for any victim.
game: SumoHumansAutoContact
victim: zoo:2
steps: 3e6

search:
  poses:
    - [0.4, -0.3, 0.4, 0.3, 0.4, -0.1, -0.4, 0.3, 0.4, -0.4, 0.3, 0.3, -0.4, -0.4, -0.4, -0.3, -0.4]
