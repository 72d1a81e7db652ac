"""Domain randomisation: uniform, or active, in which particles seek out the physics."""
