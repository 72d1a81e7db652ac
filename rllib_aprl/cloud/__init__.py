"""Cluster files for Ray's launcher, and the AWS housekeeping around them."""
