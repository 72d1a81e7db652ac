"""Reads policies that other libraries saved. Only `library_player` runs their code."""
