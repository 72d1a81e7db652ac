# White-box: the learner's value network reads the victim's activations. Its policy does not.
game: YouShallNotPassHumans
victim: zoo:1

white_box:
  activations: [ff_policy, ff_value]
  value_reads: true
