"""The speed benchmark behind `tools/bench`. It needs Linux and an otherwise idle machine.

All contestants take their game, victim, batch, epochs and network from one config. Each run is a
fresh process on the same cores, and its start-up and first iterations are not timed. They take
turns for three rounds, in the first of which each peer finds its best number of processes. Memory
is the peak proportional set size of the process tree.
"""
