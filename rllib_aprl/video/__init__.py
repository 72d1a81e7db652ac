"""Replays, rendering, captions, encoding and the live viewer."""
