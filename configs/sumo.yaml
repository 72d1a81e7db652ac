# Attacks Sumo Humans. The zoo has versions 1 to 3. victim=bundled needs no zoo.
game: SumoHumansAutoContact
victim: zoo:1
steps: 8e6
