# Can an opponent that stays close to normal play still exploit the victim?
defaults: paper
game: SumoHumansAutoContact
victim: zoo:1

noise_ball:
  epsilon: 0.1 # of the action bounds, around the victim's own zoo version

network:
  log_std: -3.2 # as wide as the ball
