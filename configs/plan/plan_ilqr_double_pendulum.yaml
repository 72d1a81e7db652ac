# Balances two links for two and a half seconds.
game: InvertedDoublePendulum-v5
planner: ilqr
steps: 249
frame_skip: 1

ilqr:
  horizon: 100
  stride: 5
