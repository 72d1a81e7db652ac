# Five seeds against each Sumo Humans victim, with the weaker ones stopped early.
game: SumoHumansAutoContact
steps: 20e6

sweep:
  grid:
    victim: [zoo:1, zoo:2, zoo:3]
  seeds: 5
  early_stopping: {factor: 2}
