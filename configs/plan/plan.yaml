# Random shooting in one of Gymnasium's MuJoCo tasks. For iLQR, see plan_ilqr_*.yaml.
game: HalfCheetah-v5
planner: shooting
steps: 100
episodes: 3

shooting:
  horizon: 10
  samples: 100
