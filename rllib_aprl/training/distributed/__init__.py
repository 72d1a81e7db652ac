"""Starting or joining Ray, and spreading runs and jobs over it with Tune."""
