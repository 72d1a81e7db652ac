"""The `rllib_aprl` command: arguments in, one library call, results out."""

from rllib_aprl.cli.app import main

__all__ = ["main"]
