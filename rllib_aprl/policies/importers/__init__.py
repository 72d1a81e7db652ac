"""Reads policies that other libraries saved. Only `python_object` and `rllib_code` run code."""
