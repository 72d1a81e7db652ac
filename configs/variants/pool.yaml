# One adversary against all three zoo wrestlers. One of them plays each episode.
game: SumoHumansAutoContact
victim: zoo:1

pool:
  others: [zoo:2, zoo:3]
