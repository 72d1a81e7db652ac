# One plan for the whole reach.
game: Reacher-v5
planner: ilqr
steps: 50
frame_skip: 1

ilqr:
  horizon: all
