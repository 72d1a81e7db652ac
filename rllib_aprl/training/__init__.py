"""RLlib environments, modules and the training loop. Only this package imports Ray."""
