# Looks a fifth of a second ahead, so it lunges forward and then falls.
game: Hopper-v5
planner: ilqr
steps: 1000
frame_skip: 1

ilqr:
  horizon: 100
  stride: 10
