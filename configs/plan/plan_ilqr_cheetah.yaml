# Ten seconds, with a refit at every step.
game: HalfCheetah-v5
planner: ilqr
steps: 1000
frame_skip: 1

ilqr:
  horizon: 15
  stride: 1
