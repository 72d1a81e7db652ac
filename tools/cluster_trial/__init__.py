"""Runs a cluster for real, over SSH, on hosts that are namespaces of this machine."""
