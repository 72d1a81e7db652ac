"""The speed benchmark behind `tools/bench`. Its method is in docs/speed.md."""
