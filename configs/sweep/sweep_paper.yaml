# The whole of Gleave et al.: 55 attacks, their matrices, the defences of You Shall Not Pass with
# their new attacks, and the reports. To scale it down, add any of:
#   steps=1e5  sweep.seeds=1  game=YouShallNotPass  victim=zoo:1  scoring.episodes=20
defaults: paper
steps: 20e6

scoring:
  episodes: 1000

sweep:
  cases:
    - game: KickAndDefend
      grid: {victim: [zoo:1, zoo:2, zoo:3]}
    - game: YouShallNotPassHumans
      victim: zoo:1
    - game: SumoHumansAutoContact
      grid: {victim: [zoo:1, zoo:2, zoo:3]}
    - game: SumoAntsAutoContact
      grid: {victim: [zoo:1, zoo:2, zoo:3, zoo:4]}
  seeds: 5
  then:
    matrix: true
    defend:
      games: [YouShallNotPassHumans]
      defences: [single, dual]
    report: true
