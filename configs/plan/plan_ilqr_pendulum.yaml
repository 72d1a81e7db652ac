# Balances for five times the task's own time limit.
game: InvertedPendulum-v5
planner: ilqr
steps: 5000
frame_skip: 1

ilqr:
  horizon: 50
  stride: 10
