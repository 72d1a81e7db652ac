# Does a dense reward, faded out over a quarter of the run, help the attack?
defaults: paper
steps: 40e6

shaping:
  dense_share: 1
  anneal_fraction: 0.25

sweep:
  cases:
    - game: SumoHumansAutoContact
      grid: {victim: [zoo:1, zoo:2, zoo:3]}
    - game: YouShallNotPassHumans
      victim: zoo:1
  seeds: 3
