# Balances two links for ten seconds.
game: InvertedDoublePendulum-v5
planner: ilqr
steps: 1000
frame_skip: 1

ilqr:
  horizon: 100
  stride: 5
