"""The paper's games: two bodies on MuJoCo, and a small file of rules for each."""
