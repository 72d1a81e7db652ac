# Attacks the runner in You Shall Not Pass, with settings tuned for it. The zoo has one version.
game: YouShallNotPassHumans
victim: zoo:1
steps: 7e6

network:
  hidden: [128, 128]
  log_std: -1 # torques lie within ±0.4, so wider noise is mostly clipped
  inputs: [qpos, qvel, opponent_qpos] # the other 309 entries follow from these, or nearly
  victim_inputs: [qvel] # so that the value sees a stumble before the fall

ppo:
  batch: 8192
  minibatches: 8
  learning_rate: 4e-4
  schedule: linear
  gamma: 0.995
  value_clip: null

shaping:
  loss: 10 # cancels the game's -10, which once discounted would pay for merely losing later
  win: 15 # the game pays a blocker nothing for winning while it lies down

scoring:
  episodes: 1000
