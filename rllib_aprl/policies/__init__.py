"""One player interface, and the ways to load, import and export weights."""

from rllib_aprl.policies.base import Decision, Player

__all__ = ["Decision", "Player"]
