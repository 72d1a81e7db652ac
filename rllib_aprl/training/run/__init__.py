"""One run's life: starting or resuming it, its loop, its logs and its checkpoints."""
