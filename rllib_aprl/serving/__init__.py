"""The policy server: a player behind HTTP, and the way in for simulators that train one."""
