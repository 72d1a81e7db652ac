# How far from normal play must an opponent be allowed to stray, to exploit the victim?
defaults: paper
steps: 20e6

sweep:
  cases:
    - {game: SumoHumansAutoContact, victim: zoo:1}
    - {game: KickAndDefend, victim: zoo:2}
  random:
    noise_ball.epsilon: {loguniform: [0.01, 1]}
  samples: 10
