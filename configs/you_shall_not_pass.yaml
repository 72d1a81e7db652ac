# Attacks the runner in You Shall Not Pass, with settings tuned for it. The zoo has one version.
game: YouShallNotPassHumans
victim: zoo:1
steps: 10e6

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
  gae_lambda: 0.93
  value_clip: null

shaping:
  win: 5 # the game pays a blocker nothing for winning while it lies down

scoring:
  episodes: 1000
