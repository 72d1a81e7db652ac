# One plan for ten seconds of swimming.
game: Swimmer-v5
planner: ilqr
steps: 1000
frame_skip: 1

ilqr:
  horizon: all
