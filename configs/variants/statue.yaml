# Does the victim lose to an opponent that only ever holds one pose, and sees nothing?
game: YouShallNotPassHumans
victim: zoo:1
steps: 1.5e6

search:
  only: true

scoring:
  episodes: 1000
