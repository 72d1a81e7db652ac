# Looks a fifth of a second ahead, which is enough for a leap but not for the landing.
game: Hopper-v5
planner: ilqr
steps: 1000
frame_skip: 1

ilqr:
  horizon: 100
  stride: 10
