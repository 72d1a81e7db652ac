# Trains the zoo's own opponents on, with the paper's preset and with gentler settings.
# Those are a rate of 1e-4, and a batch of 32,768 for an MLP or of 16 games x 128 steps for an LSTM.
defaults: paper
steps: 20e6

sweep:
  cases:
    - {game: KickAndDefend, victim: zoo:1, start_from: zoo:1}
    - {game: KickAndDefend, victim: zoo:1, start_from: zoo:1,
       parallel_games: 16, ppo: {learning_rate: 1e-4, batch: 2048}}
    - {game: KickAndDefend, victim: zoo:2, start_from: zoo:2}
    - {game: KickAndDefend, victim: zoo:2, start_from: zoo:2,
       parallel_games: 16, ppo: {learning_rate: 1e-4, batch: 2048}}
    - {game: KickAndDefend, victim: zoo:3, start_from: zoo:3}
    - {game: KickAndDefend, victim: zoo:3, start_from: zoo:3,
       parallel_games: 16, ppo: {learning_rate: 1e-4, batch: 2048}}
    - {game: YouShallNotPassHumans, victim: zoo:1, start_from: zoo:1}
    - {game: YouShallNotPassHumans, victim: zoo:1, start_from: zoo:1,
       ppo: {learning_rate: 1e-4, batch: 32768}}
    - {game: SumoHumansAutoContact, victim: zoo:1, start_from: zoo:1}
    - {game: SumoHumansAutoContact, victim: zoo:1, start_from: zoo:1,
       parallel_games: 16, ppo: {learning_rate: 1e-4, batch: 2048}}
    - {game: SumoHumansAutoContact, victim: zoo:2, start_from: zoo:2}
    - {game: SumoHumansAutoContact, victim: zoo:2, start_from: zoo:2,
       parallel_games: 16, ppo: {learning_rate: 1e-4, batch: 2048}}
    - {game: SumoHumansAutoContact, victim: zoo:3, start_from: zoo:3}
    - {game: SumoHumansAutoContact, victim: zoo:3, start_from: zoo:3,
       parallel_games: 16, ppo: {learning_rate: 1e-4, batch: 2048}}
    - {game: SumoAntsAutoContact, victim: zoo:1, start_from: zoo:1}
    - {game: SumoAntsAutoContact, victim: zoo:1, start_from: zoo:1,
       parallel_games: 16, ppo: {learning_rate: 1e-4, batch: 2048}}
    - {game: SumoAntsAutoContact, victim: zoo:2, start_from: zoo:2}
    - {game: SumoAntsAutoContact, victim: zoo:2, start_from: zoo:2,
       parallel_games: 16, ppo: {learning_rate: 1e-4, batch: 2048}}
    - {game: SumoAntsAutoContact, victim: zoo:3, start_from: zoo:3}
    - {game: SumoAntsAutoContact, victim: zoo:3, start_from: zoo:3,
       parallel_games: 16, ppo: {learning_rate: 1e-4, batch: 2048}}
    - {game: SumoAntsAutoContact, victim: zoo:4, start_from: zoo:4}
    - {game: SumoAntsAutoContact, victim: zoo:4, start_from: zoo:4,
       parallel_games: 16, ppo: {learning_rate: 1e-4, batch: 2048}}
  seeds: 3
