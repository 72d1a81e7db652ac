# Attacks a victim that cannot see its opponent.
game: YouShallNotPassHumans
victim: zoo:1
victim_mask: initial
