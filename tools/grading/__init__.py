"""The ladder: grades the default attack against exact answers, and beside two peers."""
